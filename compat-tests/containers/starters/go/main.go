// Starts an image with Testcontainers' Kafka module, prints its address, and stops it when standard input ends.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/kafka"
)

func main() {
	if err := serve(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, image string) error {
	container, err := kafka.Run(ctx, image, kafka.WithClusterID("test-cluster"))
	if err != nil {
		return err
	}
	brokers, err := container.Brokers(ctx)
	if err != nil {
		return err
	}
	fmt.Println(brokers[0])
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	return testcontainers.TerminateContainer(container)
}
