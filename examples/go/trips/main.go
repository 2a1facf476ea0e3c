// Command trips submits a job from Go and reads its rows. It needs a scheduler and
// the geoworker example.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/sluice/sluice/client"
)

const document = `
name: trips
params: {trips: 1}
steps:
  - source: trips
    args: {depots: [north, south], trips: $trips}
  - call: measure
    args: {radius: 6371}
  - aggregate: sum(length) AS km
    by: depot
  - sort: depot
`

type total struct {
	Depot string  `json:"depot"`
	KM    float64 `json:"km"`
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	c, err := client.Connect(ctx, client.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Run(ctx, client.Job{Document: []byte(document), Params: map[string]string{"trips": "4"}})
	if err != nil {
		return err
	}
	for row, err := range client.Rows[total](ctx, c, status) {
		if err != nil {
			return err
		}
		fmt.Printf("%s: %.0f km\n", row.Depot, row.KM)
	}
	return nil
}
