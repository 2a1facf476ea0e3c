package bus_test

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/tracker"
)

func TestLargeOrdersHoldUpNoPingAndNoOtherWorker(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx, arrived := bounded(t), make(chan string, 8)
	for _, id := range []tracker.WorkerID{"a", "b"} {
		check(t, b.ReceiveOrders(ctx, id, func() bus.Vitals { return bus.Vitals{} }, func(o bus.Orders) { arrived <- fmt.Sprintf("%s serial %d items %d", id, o.Serial, len(o.Items)) }))
	}
	expect := func(want string) {
		t.Helper()
		select {
		case got := <-arrived:
			same(t, "orders", got, want)
		case <-ctx.Done():
			t.Fatalf("%s never arrived", want)
		}
	}
	launch := func(size int) []bus.Order { return []bus.Order{{Launch: &dag.Launch{Program: make([]byte, size)}}} }

	setRoom(t, b, b.Names.ObjectBucket(), 1<<10)
	courier := b.NewCourier()
	courier.Send(ctx, "a", "", bus.Orders{Serial: 1, Items: launch(1 << 20)})
	courier.Send(ctx, "a", "", bus.Orders{Serial: 2, Items: launch(1)})
	courier.Send(ctx, "a", "", bus.Orders{Serial: 2})
	expect("a serial 0 items 0")
	courier.Send(ctx, "b", "", bus.Orders{Serial: 1, Items: launch(1)})
	expect("b serial 1 items 1")

	setRoom(t, b, b.Names.ObjectBucket(), -1)
	expect("a serial 1 items 1")
	expect("a serial 2 items 1")
	same(t, "messages left in the bucket", streamOf(t, b, b.Names.ObjectBucket()).CachedInfo().State.Msgs, 0)
}
