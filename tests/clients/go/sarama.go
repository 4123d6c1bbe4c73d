package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

type saramaClient struct {
	addresses []string
	config    *sarama.Config
}

func newSarama(address, version string) saramaClient {
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	if version != "" {
		config.Version = must(sarama.ParseKafkaVersion(version))
	}
	return saramaClient{[]string{address}, config}
}

// create makes a topic, and prints what the broker then says of it.
func (s saramaClient) create(topic string) {
	admin := must(sarama.NewClusterAdmin(s.addresses, s.config))
	defer admin.Close()

	day := "86400000"
	check(admin.CreateTopic(topic, &sarama.TopicDetail{
		NumPartitions:     3,
		ReplicationFactor: 1,
		ConfigEntries:     map[string]*string{"retention.ms": &day},
	}, false))

	// Kafka answers before its brokers have heard of the topic.
	for {
		if detail, found := must(admin.ListTopics())[topic]; found {
			fmt.Printf("partitions=%d retention.ms=%s\n", detail.NumPartitions, *detail.ConfigEntries["retention.ms"])
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (s saramaClient) delete(topic string) {
	admin := must(sarama.NewClusterAdmin(s.addresses, s.config))
	defer admin.Close()
	check(admin.DeleteTopic(topic))
}

func (s saramaClient) produce(topic, codec string) {
	check(s.config.Producer.Compression.UnmarshalText([]byte(codec)))
	s.config.Producer.Return.Successes = true
	s.config.Producer.Idempotent = true
	s.config.Producer.RequiredAcks = sarama.WaitForAll
	s.config.Net.MaxOpenRequests = 1
	producer := must(sarama.NewSyncProducer(s.addresses, s.config))

	var messages []*sarama.ProducerMessage
	for _, record := range recordsFromStdin() {
		messages = append(messages, &sarama.ProducerMessage{
			Topic: topic,
			Key:   sarama.StringEncoder(record.key),
			Value: sarama.StringEncoder(record.value),
		})
	}
	check(producer.SendMessages(messages))
	check(producer.Close())
}

func (s saramaClient) consume(topic, group string, count int) {
	s.config.Consumer.Offsets.Initial = sarama.OffsetOldest
	consumer := must(sarama.NewConsumerGroup(s.addresses, group, s.config))

	ctx, stop := context.WithCancel(context.Background())
	handler := &countdown{left: count, stop: stop}
	for ctx.Err() == nil {
		check(consumer.Consume(ctx, []string{topic}, handler))
	}
	check(consumer.Close())
}

// countdown prints records until none is left to wait for. The session commits as it ends.
type countdown struct {
	sync.Mutex
	left int
	stop func()
}

func (*countdown) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*countdown) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *countdown) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		c.Lock()
		emit(message.Key, message.Value)
		session.MarkMessage(message, "")
		if c.left--; c.left == 0 {
			c.stop()
		}
		c.Unlock()
	}
	return nil
}
