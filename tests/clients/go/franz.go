package main

import (
	"context"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzGo struct{ address string }

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func (f franzGo) connect(options ...kgo.Opt) *kgo.Client {
	logger := kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)
	return must(kgo.NewClient(append(options, kgo.SeedBrokers(f.address), kgo.WithLogger(logger))...))
}

func (f franzGo) produce(topic, codec string) {
	client := f.connect(kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(franzCodecs[codec]))
	defer client.Close()

	var records []*kgo.Record
	for _, record := range recordsFromStdin() {
		records = append(records, kgo.KeyStringRecord(record.key, record.value))
	}
	check(client.ProduceSync(context.Background(), records...).FirstErr())
}

func (f franzGo) consume(topic, group string, count int) {
	client := f.connect(
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.DisableAutoCommit(),
		kgo.FetchMaxWait(500*time.Millisecond),
	)
	defer client.Close()

	for count > 0 {
		fetches := client.PollRecords(context.Background(), count)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { emit(record.Key, record.Value) })
		count -= fetches.NumRecords()
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}
