package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These ports lie below those that the system gives to any socket that asks, so
// one stays free until its server starts, and while that restarts.
const firstPort, ports = 20_000, 12_000

var (
	// portOffset keeps apart the processes that take ports at the same time.
	portOffset = rand.IntN(ports)
	portsTried atomic.Int64
)

// FreeAddress gives a loopback address that nothing listens on, and another at each call.
func FreeAddress() (string, error) {
	const tries = 100
	for try := 1; ; try++ {
		address := fmt.Sprint("127.0.0.1:", firstPort+(portOffset+int(portsTried.Add(1)))%ports)
		listener, err := net.Listen("tcp", address)
		if err == nil {
			return address, listener.Close()
		}
		if try == tries {
			return "", fmt.Errorf("find a free port: %w", err)
		}
	}
}
