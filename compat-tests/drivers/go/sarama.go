package main

import (
	"context"
	"io"

	"github.com/IBM/sarama"
)

type saramaLibrary struct{}

var (
	saramaCodecs = map[string]sarama.CompressionCodec{
		"gzip":   sarama.CompressionGZIP,
		"snappy": sarama.CompressionSnappy,
		"lz4":    sarama.CompressionLZ4,
		"zstd":   sarama.CompressionZSTD,
	}
	saramaAssignors = map[string]func() sarama.BalanceStrategy{
		"range":      sarama.NewBalanceStrategyRange,
		"roundrobin": sarama.NewBalanceStrategyRoundRobin,
		"sticky":     sarama.NewBalanceStrategySticky,
	}
)

func saramaConfig(s settings) *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Compression = saramaCodecs[s.Codec]
	config.Consumer.Return.Errors = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Group.InstanceId = s.InstanceID
	if s.Assignor != "" {
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{saramaAssignors[s.Assignor]()}
	}
	if s.Heartbeat != 0 {
		config.Consumer.Group.Heartbeat.Interval = s.Heartbeat.duration()
	}
	if s.MetadataAge != 0 {
		config.Metadata.RefreshFrequency = s.MetadataAge.duration()
	}
	if s.FetchWait != 0 {
		config.Consumer.MaxWaitTime = s.FetchWait.duration()
	}
	return config
}

func (saramaLibrary) createTopic(req request) error {
	admin, err := sarama.NewClusterAdmin([]string{req.Brokers}, saramaConfig(req.Settings))
	if err != nil {
		return err
	}
	defer admin.Close()
	return admin.CreateTopic(req.Topic, &sarama.TopicDetail{NumPartitions: req.Partitions, ReplicationFactor: -1}, false)
}

func (saramaLibrary) offsetForTime(req request) (int64, error) {
	client, err := sarama.NewClient([]string{req.Brokers}, saramaConfig(req.Settings))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	return client.GetOffset(req.Topic, req.Partition, req.Timestamp)
}

type saramaProducer struct{ sarama.SyncProducer }

func (saramaLibrary) openProducer(req request) (producer, error) {
	inner, err := sarama.NewSyncProducer([]string{req.Brokers}, saramaConfig(req.Settings))
	return saramaProducer{inner}, err
}

func saramaEncoder(text *string) sarama.Encoder {
	if text == nil {
		return nil
	}
	return sarama.StringEncoder(*text)
}

func (p saramaProducer) send(topic string, records []record) ([]int64, error) {
	messages := make([]*sarama.ProducerMessage, len(records))
	for i, r := range records {
		messages[i] = &sarama.ProducerMessage{
			Topic: topic, Partition: r.Partition, Timestamp: r.time(),
			Key: saramaEncoder(r.Key), Value: saramaEncoder(r.Value),
		}
		for _, header := range r.Headers {
			messages[i].Headers = append(messages[i].Headers,
				sarama.RecordHeader{Key: toBytes(header[0]), Value: toBytes(header[1])})
		}
	}
	err := p.SendMessages(messages)
	offsets := make([]int64, len(messages))
	for i, sent := range messages {
		offsets[i] = sent.Offset
	}
	return offsets, err
}

type saramaConsumer struct {
	name    string
	topic   string
	group   sarama.ConsumerGroup
	stop    context.CancelFunc
	stopped chan struct{}
}

func (saramaLibrary) openConsumer(req request) (io.Closer, error) {
	group, err := sarama.NewConsumerGroup([]string{req.Brokers}, req.Group, saramaConfig(req.Settings))
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	consumer := saramaConsumer{req.Name, req.Topic, group, stop, make(chan struct{})}
	go func() {
		for err := range group.Errors() {
			report(req.Name, "error", err.Error())
		}
	}()
	go consumer.consume(ctx)
	return consumer, nil
}

// consume runs one session after another: each rebalance ends one.
func (c saramaConsumer) consume(ctx context.Context) {
	defer close(c.stopped)
	for ctx.Err() == nil {
		if err := c.group.Consume(ctx, []string{c.topic}, c); err != nil && ctx.Err() == nil {
			report(c.name, "error", err.Error())
			return
		}
	}
}

func (c saramaConsumer) Setup(session sarama.ConsumerGroupSession) error {
	report(c.name, "assigned", partitionList(session.Claims()[c.topic]))
	return nil
}

func (c saramaConsumer) Cleanup(session sarama.ConsumerGroupSession) error {
	report(c.name, "revoked", partitionList(session.Claims()[c.topic]))
	return nil
}

func (c saramaConsumer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		headers := [][2]*string{}
		for _, header := range message.Headers {
			headers = append(headers, [2]*string{toText(header.Key), toText(header.Value)})
		}
		session.MarkMessage(message, "")
		report(c.name, "record", record{
			Partition: message.Partition, Offset: message.Offset, Timestamp: new(message.Timestamp.UnixMilli()),
			Key: toText(message.Key), Value: toText(message.Value), Headers: headers,
		})
	}
	return nil
}

func (c saramaConsumer) Close() error {
	c.stop()
	<-c.stopped
	return c.group.Close()
}
