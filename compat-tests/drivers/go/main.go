// Drives franz-go or Sarama, as the one argument says. The line protocol is in drivers/README.md.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"
)

type request struct {
	ID         int64
	Op         string
	Brokers    string
	Name       string
	Topic      string
	Target     string
	Group      string
	Count      int
	Commit     bool
	Partitions int32
	Partition  int32
	Timestamp  int64
	Settings   settings
	Records    []record
}

// settings holds the Kafka settings that tests change. A zero value leaves the library's default.
type settings struct {
	Codec         string `json:"compression.type"`
	Assignor      string `json:"partition.assignment.strategy"`
	InstanceID    string `json:"group.instance.id"`
	TransactionID string `json:"transactional.id"`
	Isolation     string `json:"isolation.level"`
	Heartbeat     millis `json:"heartbeat.interval.ms"`
	MetadataAge   millis `json:"metadata.max.age.ms"`
	FetchWait     millis `json:"fetch.max.wait.ms"`
	ReconnectWait millis `json:"reconnect.backoff.max.ms"`
	Mechanism     string `json:"sasl.mechanism"`
	User          string `json:"sasl.username"`
	Password      string `json:"sasl.password"`
	Trusted       string `json:"ssl.ca.location"`
}

type millis int64

func (m millis) duration() time.Duration { return time.Duration(m) * time.Millisecond }

type record struct {
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp *int64       `json:"timestamp"`
	Key       *string      `json:"key"`
	Value     *string      `json:"value"`
	Headers   [][2]*string `json:"headers"`
	Codec     string       `json:"codec,omitempty"`
}

// time is zero, which both libraries take as "now", if the record has no timestamp.
func (r record) time() time.Time {
	if r.Timestamp == nil {
		return time.Time{}
	}
	return time.UnixMilli(*r.Timestamp)
}

type library interface {
	createTopic(request) error
	offsetForTime(request) (int64, error)
	openProducer(request) (producer, error)
	openConsumer(request) (io.Closer, error)
}

type producer interface {
	io.Closer
	send(topic string, records []record) ([]int64, error)
}

var (
	handles sync.Map
	output  sync.Mutex
)

func main() {
	lib := map[string]library{"franz-go": franzGo{}, "sarama": saramaLibrary{}}[os.Args[1]]
	input := json.NewDecoder(os.Stdin)
	for input.More() {
		var req request
		if err := input.Decode(&req); err != nil {
			log.Fatal(err)
		}
		go func() {
			if result, err := perform(lib, req); err != nil {
				emit(map[string]any{"id": req.ID, "error": err.Error()})
			} else {
				emit(map[string]any{"id": req.ID, "result": result})
			}
		}()
	}
}

func perform(lib library, req request) (any, error) {
	keep := func(handle io.Closer, err error) (any, error) {
		handles.Store(req.Name, handle)
		return nil, err
	}
	switch req.Op {
	case "create_topic":
		return nil, lib.createTopic(req)
	case "offset_for_time":
		return lib.offsetForTime(req)
	case "open_producer":
		return keep(lib.openProducer(req))
	case "send":
		handle, _ := handles.Load(req.Name)
		return handle.(producer).send(req.Topic, req.Records)
	case "begin":
		handle, _ := handles.Load(req.Name)
		return nil, handle.(franzProducer).client.BeginTransaction()
	case "end":
		handle, _ := handles.Load(req.Name)
		return nil, handle.(franzProducer).end(req.Commit)
	case "copy":
		return nil, lib.(franzGo).copyRecords(req)
	case "open_consumer":
		return keep(lib.openConsumer(req))
	case "close":
		handle, _ := handles.LoadAndDelete(req.Name)
		return nil, handle.(io.Closer).Close()
	}
	return nil, fmt.Errorf("unknown op %s", req.Op)
}

func report(consumer, event string, data any) {
	emit(map[string]any{"consumer": consumer, "event": event, "data": data, "at": time.Now().UnixMicro()})
}

func emit(message map[string]any) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(message); err != nil {
		log.Fatal(err)
	}
}

// toBytes and toText keep null apart from empty.
func toBytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func toText(bytes []byte) *string {
	if bytes == nil {
		return nil
	}
	return new(string(bytes))
}

// partitionList is never nil, so that it is written as a JSON array.
func partitionList(partitions []int32) []int32 {
	return append([]int32{}, partitions...)
}
