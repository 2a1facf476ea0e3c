// Package config gathers a process's settings. A flag wins over the environment
// (SLUICE_SECTION_KEY), which wins over the file, which wins over the default.
// config.yaml, at the root of the repository, describes each setting.
package config

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// Config holds every setting.
type Config struct {
	DataDir   string
	Log       Log
	NATS      NATS
	Retention Retention
	Scheduler Scheduler
	Worker    Worker
	Listener  Listener
}

// Log says what a process logs, and how.
type Log struct {
	Level slog.Level
	// Format is "text" or "json".
	Format string
}

// Logger returns a logger that writes to w.
func (l Log) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.Level}
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// NATS says which server to use, or how to embed one.
type NATS struct {
	Server, Context string
	Prefix          string
	Replicas        int
	// Listen and ServerConfig, a file, are for the embedded server.
	Listen, ServerConfig string
}

// Retention bounds what JetStream keeps. All are above zero.
type Retention struct {
	Jobs, Events         time.Duration
	EventBytes, LogBytes int64
	CheckpointBytes      int64
}

// Scheduler holds the settings of the scheduler.
type Scheduler struct {
	Lease, WorkerTimeout                    time.Duration
	LocalityWait, WorkerWait, PlacementWait time.Duration
	Exclusion                               time.Duration
	Speculation                             bool
	// Mode is "fifo" or "fair".
	Mode   string
	Pools  map[string]Pool
	Health string
}

// Pool is a share of the cluster.
type Pool struct {
	Weight, MinShare int
}

// Worker holds the settings of a worker. It chooses Name, Host, Slots, Roots and
// Memory for itself where they are zero.
type Worker struct {
	Name, Host    string
	Slots         int
	Labels        map[string]string
	Roots         []string
	Memory, Disk  int64
	AllowCommands bool
	Drain         time.Duration
	Health        string
}

// Listener holds the settings of a listener.
type Listener struct {
	Name   string
	Buffer int
	// Overflow is "wait" or "drop".
	Overflow      string
	Listen        string
	Token, Secret string
}

// Default returns the settings of a process that was given none. DataDir is
// empty if the user has no home folder.
func Default() Config {
	var c Config
	for _, s := range settings {
		if s.fallback == "" {
			continue
		}
		if err := s.set(&c, scalar(s.fallback)); err != nil {
			panic("config: default of " + s.key + ": " + err.Error())
		}
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		c.DataDir = filepath.Join(state, "sluice")
	} else if home, err := os.UserHomeDir(); err == nil {
		c.DataDir = filepath.Join(home, ".local", "state", "sluice")
	}
	return c
}
