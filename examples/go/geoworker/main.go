// Command geoworker is a worker with Go code of its own: a source of trips, and a
// function that measures them. Start a scheduler, then:
//
//	go run ./examples/go/geoworker
//	go run ./examples/go/trips
package main

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/sluice/sluice/task"
	"github.com/sluice/sluice/worker"
)

type point struct {
	Lat, Lon float64
}

type trip struct {
	Depot    string
	From, To point
}

type fleet struct {
	Depots []string
	Trips  int
}

// depots makes a partition of each depot, best read on the host of that name.
func depots(_ context.Context, f fleet) (partitions []task.Partition[string], _ error) {
	for _, depot := range f.Depots {
		partitions = append(partitions, task.Partition[string]{Key: depot, Hosts: []string{depot}})
	}
	return partitions, nil
}

// trips stands in for a depot's own database: trip i goes i degrees along the equator.
func trips(_ context.Context, t task.Task[fleet], depot string, emit func(trip) error) error {
	fmt.Fprintf(t.Log, "reading depot %s on host %s\n", depot, t.Host)
	for i := range t.Args.Trips {
		if err := emit(trip{Depot: depot, To: point{Lon: float64(i + 1)}}); err != nil {
			return err
		}
	}
	return nil
}

type sphere struct {
	Radius float64
}

type distance struct {
	Depot  string
	Length float64
}

// measure gives each trip's great-circle distance.
func measure(_ context.Context, t task.Task[sphere], trips iter.Seq[trip], emit func(distance) error) error {
	if t.Args.Radius <= 0 {
		return task.Permanent(fmt.Errorf("the radius must be positive, not %g", t.Args.Radius))
	}
	const radian = math.Pi / 180
	haversine := func(degrees float64) float64 { return (1 - math.Cos(degrees*radian)) / 2 }
	for trip := range trips {
		a, b := trip.From, trip.To
		h := haversine(b.Lat-a.Lat) + math.Cos(a.Lat*radian)*math.Cos(b.Lat*radian)*haversine(b.Lon-a.Lon)
		if err := emit(distance{Depot: trip.Depot, Length: 2 * t.Args.Radius * math.Asin(math.Sqrt(h))}); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	var registry task.Registry
	task.RegisterSource(&registry, "trips", depots, trips)
	task.Register(&registry, "measure", measure)
	worker.Main(&registry)
}
