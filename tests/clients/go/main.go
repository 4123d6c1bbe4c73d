// The Go clients, behind the command line that ../clients.py describes.
// The first argument is franz-go, sarama, or sarama@VERSION to set Config.Version.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
)

type library interface {
	produce(topic, codec string)
	consume(topic, group string, count int)
}

type record struct{ key, value string }

func main() {
	if len(os.Args) < 5 {
		log.Fatal("usage: go-client LIBRARY VERB ADDRESS TOPIC [ARGUMENT...]")
	}
	name, verb, address, topic, rest := os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5:]

	var client library = franzGo{address}
	if name, version, _ := strings.Cut(name, "@"); name == "sarama" {
		client = newSarama(address, version)
	}

	switch verb {
	case "produce":
		client.produce(topic, rest[0])
	case "consume":
		client.consume(topic, rest[0], must(strconv.Atoi(rest[1])))
	case "create":
		client.(saramaClient).create(topic)
	case "delete":
		client.(saramaClient).delete(topic)
	default:
		log.Fatalf("no such verb: %s", verb)
	}
}

func recordsFromStdin() (records []record) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		key, value, _ := strings.Cut(lines.Text(), "\t")
		records = append(records, record{key, value})
	}
	check(lines.Err())
	return records
}

func emit(key, value []byte) {
	fmt.Printf("%s\t%s\n", key, value)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
