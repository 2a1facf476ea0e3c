// Package bus is everything that Sluice's processes say to each other over NATS:
// subjects, streams, messages and the leader's lease. Most programs want package
// client or listener instead.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/jsm.go/natscontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ContextFile is the nats CLI context that an embedded server writes into the
// data folder.
const ContextFile = "nats-context.json"

// ErrNoScheduler says that no scheduler is running, or has ever run, where the
// caller looked.
var ErrNoScheduler = errors.New("no scheduler is running")

// Options says how to reach NATS. With neither Server nor Context, Dial uses the
// embedded server of the scheduler that owns DataDir.
type Options struct {
	// Server is one or more URLs, separated by commas. It overrides the context's.
	Server string
	// Context is the name of a nats CLI context, or the path of its JSON file.
	Context string
	DataDir string
	Prefix  Names
	// Name labels the connection in the server's monitoring.
	Name string
	// Wait makes Dial keep trying until NATS is there.
	Wait bool
	// NATS holds further options for the connection.
	NATS []nats.Option
	Log  *slog.Logger
}

// Bus is one connection to an installation. It reconnects for ever, and is safe
// for concurrent use.
type Bus struct {
	Names Names
	Conn  *nats.Conn
	JS    jetstream.JetStream
	Log   *slog.Logger

	statuses lazy[jetstream.KeyValue]
	objects  Store
	results  Store
}

// Dial connects to NATS.
func Dial(ctx context.Context, o Options) (*Bus, error) {
	b := &Bus{Names: cmp.Or(o.Prefix, DefaultPrefix), Log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
	b.objects = Store{bus: b, bucket: b.Names.ObjectBucket()}
	b.results = Store{bus: b, bucket: b.Names.resultBucket()}
	if !o.Wait {
		return b, b.connect(o)
	}
	return b, b.Retry(ctx, "connect to NATS", func(context.Context) error {
		err := b.connect(o)
		if errors.Is(err, ErrNoScheduler) {
			return err
		}
		return Permanent(err)
	})
}

func (b *Bus) connect(o Options) error {
	settings, err := o.settings()
	if err != nil {
		return err
	}
	b.Conn, err = settings.Connect(append(b.connectionOptions(o.Name), o.NATS...)...)
	switch {
	case unreachable(err):
		return fmt.Errorf("%w: NATS does not answer at %s", ErrNoScheduler, withoutCredentials(settings.ServerURL()))
	case err != nil:
		return fmt.Errorf("connect to NATS: %w", err)
	}
	apiPrefix := strings.TrimSuffix(cmp.Or(settings.JSAPIPrefix(), jetstream.DefaultAPIPrefix), ".") + "."
	if domain := settings.JSDomain(); domain != "" {
		apiPrefix = "$JS." + domain + ".API."
	}
	b.JS, err = jetstream.NewWithAPIPrefix(b.Conn, apiPrefix)
	return err
}

// withoutCredentials gives the addresses in a list of URLs, separated by commas.
func withoutCredentials(urls string) string {
	var addresses []string
	for server := range strings.SplitSeq(urls, ",") {
		if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		if u, err := url.Parse(server); err == nil {
			addresses = append(addresses, u.Host)
		}
	}
	return strings.Join(addresses, ", ")
}

// unreachable reports whether a connection failed on the way, so that it may work later.
func unreachable(err error) bool {
	return errors.Is(err, nats.ErrNoServers) || os.IsTimeout(err) || errors.Is(err, io.EOF) || errors.As(err, new(syscall.Errno)) && errors.As(err, new(*net.OpError))
}

func (o Options) settings() (*natscontext.Context, error) {
	var override []natscontext.Option
	if o.Server != "" {
		override = append(override, natscontext.WithServerURL(o.Server))
	}
	switch {
	case filepath.Ext(o.Context) == ".json":
		if _, err := os.Stat(o.Context); err != nil { // the library would name no path
			return nil, fmt.Errorf("read the nats context: %w", err)
		}
		return natscontext.NewFromFile(o.Context, override...)
	case o.Context != "":
		return natscontext.New(o.Context, true, override...)
	case o.Server != "":
		return natscontext.New("", false, override...)
	}
	file := filepath.Join(o.DataDir, ContextFile)
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s does not exist", ErrNoScheduler, file)
	}
	return natscontext.NewFromFile(file)
}

func (b *Bus) connectionOptions(name string) []nats.Option {
	return []nats.Option{
		nats.Name(name),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(100 * time.Millisecond),
		// Without a buffer, a publish made while disconnected fails at once instead
		// of arriving at some later, surprising time.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(3),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				b.Log.Warn("disconnected from NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(c *nats.Conn) { b.Log.Info("reconnected to NATS", "server", c.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.Log.Warn("NATS reports an error", "error", err) }),
	}
}

// Close ends the connection.
func (b *Bus) Close() { b.Conn.Close() }

// notProvisioned turns the errors of a missing stream into ErrNoScheduler.
func (b *Bus) notProvisioned(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return fmt.Errorf("%w: the streams of %q are not available (%w)", ErrNoScheduler, b.Names, err)
	}
	return err
}
