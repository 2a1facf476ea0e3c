// Package embedded runs a NATS server inside the calling process.
package embedded

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
)

// user is the name under which Sluice's own processes connect.
const user = "sluice"

// startTimeout bounds reading the stored streams.
const startTimeout = 5 * time.Minute

// Options configures a server.
type Options struct {
	// DataDir holds the streams and the context file.
	DataDir string
	// Listen is HOST:PORT, where port 0 picks a free one. If it is empty, the
	// server opens no port and writes no context file.
	Listen string
	// Config is a NATS configuration file, for TLS, users, clustering and leaf nodes.
	Config string
	Log    *slog.Logger
}

// Server is a running server. It syncs every write before acknowledging it.
type Server struct {
	nats     *server.Server
	lock     *flock.Flock
	password string
}

// Start runs a server and waits until it accepts connections.
func Start(o Options) (_ *Server, err error) {
	if err := os.MkdirAll(o.DataDir, 0o700); err != nil {
		return nil, err
	}
	s := &Server{lock: flock.New(filepath.Join(o.DataDir, "nats.lock"))}
	if locked, err := s.lock.TryLock(); !locked {
		return nil, errors.Join(fmt.Errorf("another scheduler is using %s: stop it, or give this one its own --data-dir", o.DataDir), err)
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	contextFile := filepath.Join(o.DataDir, bus.ContextFile)
	if s.password, err = readPassword(contextFile); err != nil {
		return nil, err
	}
	if s.password == "" {
		s.password = rand.Text()
	}
	options, err := o.serverOptions(s.password)
	if err != nil {
		return nil, err
	}
	if err := s.start(options, o.Log); err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	if options.DontListen {
		return s, nil
	}
	return s, writeContext(contextFile, s.URL(), s.password)
}

func (o Options) serverOptions(password string) (*server.Options, error) {
	options := &server.Options{}
	if o.Config != "" {
		if err := options.ProcessConfigFile(o.Config); err != nil {
			return nil, fmt.Errorf("NATS configuration: %w", err)
		}
	}
	if options.Username != "" || options.Authorization != "" || len(options.TrustedOperators) > 0 {
		return nil, fmt.Errorf("%s: the embedded server takes a list of `users`; for a token or an operator, run NATS by itself", o.Config)
	}
	own := &server.User{Username: user, Password: password}
	for _, account := range options.Accounts {
		if account.Name == "SLUICE" {
			own.Account = account
		}
	}
	options.Users = append(options.Users, own)
	options.NoSigs, options.JetStream, options.SyncAlways, options.DisableJetStreamBanner = true, true, true, true
	if options.StoreDir == "" {
		options.StoreDir = filepath.Join(o.DataDir, "nats")
	}
	if options.DontListen = o.Listen == ""; options.DontListen || options.Port != 0 {
		return options, nil
	}
	host, port, err := net.SplitHostPort(o.Listen)
	if err == nil {
		options.Port, err = strconv.Atoi(port)
	}
	if err != nil {
		return nil, fmt.Errorf("--listen %q is not HOST:PORT", o.Listen)
	}
	if options.Host = host; options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return options, nil
}

func (s *Server) start(options *server.Options, log *slog.Logger) (err error) {
	if s.nats, err = server.NewServer(options); err != nil {
		return err
	}
	logger := newLogger(log)
	s.nats.SetLogger(logger, false, false)
	s.nats.Start()
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		select {
		case err := <-logger.fatal:
			return err
		default:
		}
		if s.nats.ReadyForConnections(time.Millisecond) {
			return nil
		}
	}
	return errors.New("the server did not become ready")
}

// URL is where a process on this machine reaches the server.
func (s *Server) URL() string {
	address, ok := s.nats.Addr().(*net.TCPAddr)
	if !ok {
		return ""
	}
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "nats://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}

// Connect changes options so that they reach this server without a socket.
func (s *Server) Connect(o bus.Options) bus.Options {
	o.Server, o.Context = nats.DefaultURL, ""
	o.NATS = []nats.Option{nats.InProcessServer(s.nats), nats.UserInfo(user, s.password)}
	return o
}

// Identity is the same for every run of a server in one data folder. Since that
// folder is locked, no two running processes share it.
func (s *Server) Identity() string {
	host, _ := os.Hostname() // it only tells apart copies of one folder
	sum := sha256.Sum256([]byte(s.password))
	return fmt.Sprintf("%s-%x", host, sum[:8])
}

// Close stops the server and waits for it.
func (s *Server) Close() {
	if s.nats != nil {
		s.nats.Shutdown()
		s.nats.WaitForShutdown()
	}
	_ = s.lock.Close() // exiting would release it too
}
