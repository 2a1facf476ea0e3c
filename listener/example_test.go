package listener_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/listener"
)

// This program prints each job that fails. It has a name, so after a restart it
// also hears of those that failed while it was away.
func Example() {
	b, err := bus.Dial(context.Background(), bus.Options{Context: "sluice"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	hub := listener.New(b, listener.Options{Name: "failures"})
	hub.Add(listener.Func(func(_ context.Context, e listener.Event) error {
		if e.Type == bus.JobEnded && e.Outcome == "failed" {
			fmt.Printf("job %d failed: %q\n", e.Job, e.Error)
		}
		return nil
	}))
	if err := hub.Run(ctx); err != nil {
		log.Print(err)
	}
}
