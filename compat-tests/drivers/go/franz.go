package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franzGo struct{}

var (
	franzCodecs = map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	franzAssignors = map[string]kgo.GroupBalancer{
		"range":              kgo.RangeBalancer(),
		"roundrobin":         kgo.RoundRobinBalancer(),
		"cooperative-sticky": kgo.CooperativeStickyBalancer(),
	}
	// codecNames is indexed by the codec's number in a batch's attributes.
	codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}
)

func franzClient(req request, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(franzOptions(req, options...)...)
}

func franzOptions(req request, options ...kgo.Opt) []kgo.Opt {
	add := func(more ...kgo.Opt) { options = append(options, more...) }
	add(kgo.SeedBrokers(strings.Split(req.Brokers, ",")...))
	add(kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)))
	s := req.Settings
	if s.Codec != "" {
		add(kgo.ProducerBatchCompression(franzCodecs[s.Codec]))
	}
	if s.Assignor != "" {
		add(kgo.Balancers(franzAssignors[s.Assignor]))
	}
	if s.InstanceID != "" {
		add(kgo.InstanceID(s.InstanceID))
	}
	if s.TransactionID != "" {
		add(kgo.TransactionalID(s.TransactionID))
	}
	if s.Isolation == "read_committed" {
		add(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if s.Heartbeat != 0 {
		add(kgo.HeartbeatInterval(s.Heartbeat.duration()))
	}
	if s.MetadataAge != 0 {
		add(kgo.MetadataMinAge(s.MetadataAge.duration()), kgo.MetadataMaxAge(s.MetadataAge.duration()))
	}
	if s.FetchWait != 0 {
		add(kgo.FetchMaxWait(s.FetchWait.duration()))
	}
	if s.ReconnectWait != 0 {
		add(kgo.RetryBackoffFn(func(int) time.Duration { return s.ReconnectWait.duration() }))
	}
	switch s.Mechanism {
	case "PLAIN":
		add(kgo.SASL(plain.Auth{User: s.User, Pass: s.Password}.AsMechanism()))
	case "SCRAM-SHA-256":
		add(kgo.SASL(scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		add(kgo.SASL(scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism()))
	}
	if s.Trusted != "" {
		pem, err := os.ReadFile(s.Trusted)
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			log.Fatalf("no certificate in %s: %v", s.Trusted, err)
		}
		add(kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	return options
}

func (franzGo) createTopic(req request) error {
	client, err := franzClient(req)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(context.Background(), req.Partitions, -1, nil, req.Topic)
	return err
}

func (franzGo) offsetForTime(req request) (int64, error) {
	client, err := franzClient(req)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	offsets, err := kadm.NewClient(client).ListOffsetsAfterMilli(context.Background(), req.Timestamp, req.Topic)
	if err != nil {
		return 0, err
	}
	return offsets[req.Topic][req.Partition].Offset, offsets.Error()
}

type franzProducer struct{ client *kgo.Client }

func (franzGo) openProducer(req request) (producer, error) {
	client, err := franzClient(req, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err == nil && req.Settings.TransactionID != "" {
		// The library would put this off until the first record.
		_, _, err = client.ProducerID(context.Background())
	}
	return franzProducer{client}, err
}

func (p franzProducer) end(commit bool) error {
	return p.client.EndTransaction(context.Background(), kgo.TransactionEndTry(commit))
}

func (franzGo) copyRecords(req request) error {
	ctx := context.Background()
	options := franzOptions(req, kgo.ConsumerGroup(req.Group), kgo.ConsumeTopics(req.Topic))
	session, err := kgo.NewGroupTransactSession(options...)
	if err != nil {
		return err
	}
	defer session.Close()
	var copies []*kgo.Record
	for len(copies) < req.Count {
		fetches := session.PollRecords(ctx, req.Count-len(copies))
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			copies = append(copies, &kgo.Record{Topic: req.Target, Value: r.Value})
		})
	}
	if err := session.Begin(); err != nil {
		return err
	}
	if err := session.ProduceSync(ctx, copies...).FirstErr(); err != nil {
		return err
	}
	committed, err := session.End(ctx, kgo.TransactionEndTry(req.Commit))
	if err == nil && committed != req.Commit {
		return errors.New("a rebalance aborted the transaction")
	}
	return err
}

func (p franzProducer) send(topic string, records []record) ([]int64, error) {
	batch := make([]*kgo.Record, len(records))
	for i, r := range records {
		batch[i] = &kgo.Record{
			Topic: topic, Partition: r.Partition, Timestamp: r.time(), Key: toBytes(r.Key), Value: toBytes(r.Value),
		}
		for _, header := range r.Headers {
			batch[i].Headers = append(batch[i].Headers, kgo.RecordHeader{Key: *header[0], Value: toBytes(header[1])})
		}
	}
	err := p.client.ProduceSync(context.Background(), batch...).FirstErr()
	offsets := make([]int64, len(batch))
	for i, sent := range batch {
		offsets[i] = sent.Offset
	}
	return offsets, err
}

func (p franzProducer) Close() error {
	p.client.Close()
	return nil
}

type franzConsumer struct {
	client  *kgo.Client
	stop    context.CancelFunc
	stopped chan struct{}
}

func (franzGo) openConsumer(req request) (io.Closer, error) {
	reporting := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			report(req.Name, event, partitionList(partitions[req.Topic]))
		}
	}
	client, err := franzClient(req,
		kgo.ConsumerGroup(req.Group),
		kgo.ConsumeTopics(req.Topic),
		kgo.OnPartitionsAssigned(reporting("assigned")),
		kgo.OnPartitionsLost(reporting("revoked")),
		// This replaces the library's own hook, which commits.
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
			if err := client.CommitUncommittedOffsets(ctx); err != nil {
				log.Print(err)
			}
			reporting("revoked")(ctx, client, partitions)
		}),
	)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	consumer := franzConsumer{client, stop, make(chan struct{})}
	go consumer.poll(ctx, req.Name)
	return consumer, nil
}

func (c franzConsumer) poll(ctx context.Context, name string) {
	defer close(c.stopped)
	for ctx.Err() == nil {
		fetches := c.client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) {
			if ctx.Err() == nil {
				report(name, "error", err.Error())
			}
		})
		fetches.EachRecord(func(r *kgo.Record) {
			headers := [][2]*string{}
			for _, header := range r.Headers {
				headers = append(headers, [2]*string{&header.Key, toText(header.Value)})
			}
			report(name, "record", record{
				Partition: r.Partition, Offset: r.Offset, Timestamp: new(r.Timestamp.UnixMilli()),
				Key: toText(r.Key), Value: toText(r.Value), Headers: headers,
				Codec: codecNames[r.Attrs.CompressionType()],
			})
		})
	}
}

func (c franzConsumer) Close() error {
	c.stop()
	<-c.stopped
	c.client.Close()
	return nil
}
