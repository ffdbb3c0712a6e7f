// Members of a share group, as harness/workers.py describes them. Arguments: brokers, topic, group, count.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var verdicts = map[string]kgo.AckStatus{"accept": kgo.AckAccept, "release": kgo.AckRelease, "reject": kgo.AckReject}

func main() {
	count, err := strconv.Atoi(os.Args[4])
	if err != nil {
		log.Fatal(err)
	}
	for number := range count {
		go work(os.Args[1], os.Args[2], os.Args[3], number)
	}
	select {}
}

func work(brokers, topic, group string, number int) {
	var failed atomic.Bool
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.ConsumeTopics(topic),
		kgo.ShareGroup(group),
		kgo.ShareMaxRecords(2),
		kgo.ShareMaxRecordsStrict(),
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.MetadataMinAge(200*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			if !results.Ok() {
				failed.Store(true)
			}
		}),
	)
	if err != nil {
		log.Fatal(err)
	}
	for {
		var accepted []int64
		records := client.PollFetches(context.Background()).Records()
		failed.Store(false)
		for _, record := range records {
			fmt.Println("got", number, record.Offset, record.DeliveryCount())
			word, _, _ := strings.Cut(string(record.Value), "-")
			record.Ack(verdicts[word])
			if verdicts[word] == kgo.AckAccept {
				accepted = append(accepted, record.Offset)
			}
		}
		if client.FlushAcks(context.Background()) == nil && !failed.Load() {
			for _, offset := range accepted {
				fmt.Println("accepted", number, offset, 0)
			}
		}
	}
}
