package config

import (
	"log/slog"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// setting is one row of the table that drives defaults, the file and the environment.
type setting struct {
	key string
	// fallback spells the default. Empty means the zero value.
	fallback string
	set      func(*Config, *yaml.Node) error
}

func define[V any](key, fallback string, read reader[V], field func(*Config) *V) setting {
	return setting{key, fallback, func(c *Config, n *yaml.Node) (err error) {
		*field(c), err = read(n)
		return err
	}}
}

func (s setting) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

var settings = []setting{
	define("data_dir", "", fromText(path), func(c *Config) *string { return &c.DataDir }),
	define("log.level", "info", fromText(level), func(c *Config) *slog.Level { return &c.Log.Level }),
	define("log.format", "text", choice("text", "json"), func(c *Config) *string { return &c.Log.Format }),

	define("nats.server", "", text, func(c *Config) *string { return &c.NATS.Server }),
	define("nats.context", "", fromText(path), func(c *Config) *string { return &c.NATS.Context }),
	define("nats.prefix", "sluice", prefix, func(c *Config) *string { return &c.NATS.Prefix }),
	define("nats.replicas", "1", integer(1, 5), func(c *Config) *int { return &c.NATS.Replicas }),
	define("nats.listen", "127.0.0.1:4222", fromText(address), func(c *Config) *string { return &c.NATS.Listen }),
	define("nats.config", "", fromText(path), func(c *Config) *string { return &c.NATS.ServerConfig }),

	define("retention.jobs", "168h", duration(time.Second), func(c *Config) *time.Duration { return &c.Retention.Jobs }),
	define("retention.events", "168h", duration(time.Second), func(c *Config) *time.Duration { return &c.Retention.Events }),
	define("retention.event_bytes", "1GiB", fromText(size), func(c *Config) *int64 { return &c.Retention.EventBytes }),
	define("retention.log_bytes", "1GiB", fromText(size), func(c *Config) *int64 { return &c.Retention.LogBytes }),
	define("retention.checkpoint_bytes", "10GiB", fromText(size), func(c *Config) *int64 { return &c.Retention.CheckpointBytes }),

	define("scheduler.lease", "3s", duration(100*time.Millisecond), func(c *Config) *time.Duration { return &c.Scheduler.Lease }),
	define("scheduler.worker_timeout", "10s", duration(100*time.Millisecond), func(c *Config) *time.Duration { return &c.Scheduler.WorkerTimeout }),
	define("scheduler.locality_wait", "500ms", duration(0), func(c *Config) *time.Duration { return &c.Scheduler.LocalityWait }),
	define("scheduler.worker_wait", "10m", duration(time.Millisecond), func(c *Config) *time.Duration { return &c.Scheduler.WorkerWait }),
	define("scheduler.placement_wait", "1m", duration(time.Millisecond), func(c *Config) *time.Duration { return &c.Scheduler.PlacementWait }),
	define("scheduler.exclusion", "1m", duration(0), func(c *Config) *time.Duration { return &c.Scheduler.Exclusion }),
	define("scheduler.speculation", "true", fromText(boolean), func(c *Config) *bool { return &c.Scheduler.Speculation }),
	define("scheduler.mode", "fifo", choice("fifo", "fair"), func(c *Config) *string { return &c.Scheduler.Mode }),
	define("scheduler.pools", "", pools, func(c *Config) *map[string]Pool { return &c.Scheduler.Pools }),
	define("scheduler.health", "", fromText(orZero("", address)), func(c *Config) *string { return &c.Scheduler.Health }),

	define("worker.name", "", name, func(c *Config) *string { return &c.Worker.Name }),
	define("worker.host", "", text, func(c *Config) *string { return &c.Worker.Host }),
	define("worker.slots", "0", integer(0, 4096), func(c *Config) *int { return &c.Worker.Slots }),
	define("worker.labels", "", labels, func(c *Config) *map[string]string { return &c.Worker.Labels }),
	define("worker.roots", "", roots, func(c *Config) *[]string { return &c.Worker.Roots }),
	define("worker.memory", "0", fromText(orZero("0", size)), func(c *Config) *int64 { return &c.Worker.Memory }),
	define("worker.disk", "20GiB", fromText(orZero("0", size)), func(c *Config) *int64 { return &c.Worker.Disk }),
	define("worker.allow_commands", "false", fromText(boolean), func(c *Config) *bool { return &c.Worker.AllowCommands }),
	define("worker.drain", "30s", duration(0), func(c *Config) *time.Duration { return &c.Worker.Drain }),
	define("worker.health", "", fromText(orZero("", address)), func(c *Config) *string { return &c.Worker.Health }),

	define("listener.name", "", name, func(c *Config) *string { return &c.Listener.Name }),
	define("listener.buffer", "10000", integer(1, 10_000_000), func(c *Config) *int { return &c.Listener.Buffer }),
	define("listener.overflow", "wait", choice("wait", "drop"), func(c *Config) *string { return &c.Listener.Overflow }),
	define("listener.listen", "", fromText(orZero("", address)), func(c *Config) *string { return &c.Listener.Listen }),
	define("listener.token", "", text, func(c *Config) *string { return &c.Listener.Token }),
	define("listener.secret", "", text, func(c *Config) *string { return &c.Listener.Secret }),
}

func settingNamed(key string) (setting, bool) {
	for _, s := range settings {
		if s.key == key {
			return s, true
		}
	}
	return setting{}, false
}
