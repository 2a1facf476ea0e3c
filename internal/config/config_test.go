package config

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

// isolate gives the test an empty home and working directory, and no variables of Sluice.
func isolate(t *testing.T) (home string) {
	t.Helper()
	home = t.TempDir()
	t.Chdir(t.TempDir())
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME", "SLUICE_CONFIG"} {
		t.Setenv(name, "")
	}
	for _, s := range settings {
		t.Setenv(s.variable(), "")
	}
	return home
}

func write(t *testing.T, name, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// load runs Load as a program with the given flags would, with content as its file.
func load(t *testing.T, add func(*pflag.FlagSet), content string, args ...string) (Config, error) {
	t.Helper()
	write(t, "c.yaml", content)
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	AddCommonFlags(flags)
	add(flags)
	if err := flags.Parse(append([]string{"--config", "c.yaml"}, args...)); err != nil {
		t.Fatal(err)
	}
	return Load(flags)
}

func expect(t *testing.T, got Config, err error, change func(*Config)) {
	t.Helper()
	want := Default()
	change(&want)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("error %v\n got %+v\nwant %+v", err, got, want)
	}
}

func TestShippedFileListsEveryDefault(t *testing.T) {
	content, err := os.ReadFile("../../config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	isolate(t)
	got, err := load(t, AddWorkerFlags, string(content))
	expect(t, got, err, func(*Config) {})

	f, err := readFile("c.yaml")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(content), "\n")
	for _, s := range settings {
		if value := f.values[s.key]; value == nil {
			t.Errorf("config.yaml lacks %s", s.key)
		} else if !strings.HasPrefix(strings.TrimSpace(lines[value.Line-2]), "#") {
			t.Errorf("config.yaml has no comment above %s", s.key)
		}
	}
}

func TestFlagOverVariableOverFile(t *testing.T) {
	isolate(t)
	t.Setenv("SLUICE_WORKER_SLOTS", "2")
	t.Setenv("SLUICE_WORKER_HOST", "variable")
	t.Setenv("SLUICE_WORKER_ALLOW_COMMANDS", "1")
	t.Setenv("SLUICE_WORKER", "seen-by-commands")
	t.Setenv("SLUICE_JOB", "42")
	got, err := load(t, AddWorkerFlags, "worker: {slots: 1, host: file, name: 007}", "--slots=3", "--allow-commands=false")
	expect(t, got, err, func(c *Config) { c.Worker.Slots, c.Worker.Host, c.Worker.Name = 3, "variable", "007" })
}

func TestFlagsBelongToTheirProgram(t *testing.T) {
	home := isolate(t)
	got, err := load(t, AddSchedulerFlags, "", "--listen=:1", "--health=:2", "--nats-config=n.conf", "--data-dir=~/d", "--server=s", "--context=c")
	expect(t, got, err, func(c *Config) {
		c.NATS.Listen, c.Scheduler.Health, c.NATS.ServerConfig = ":1", ":2", "n.conf"
		c.DataDir, c.NATS.Server, c.NATS.Context = filepath.Join(home, "d"), "s", "c"
	})
	got, err = load(t, AddListenerFlags, "", "--listen=:1", "--name=a", "--buffer=5", "--overflow=drop")
	expect(t, got, err, func(c *Config) { c.Listener = Listener{Name: "a", Buffer: 5, Overflow: "drop", Listen: ":1"} })
	got, err = load(t, AddWorkerFlags, "", "--name=a", "--host=h", "--health=:2", "--memory=2 GiB", "--allow-commands",
		"--label=Zone=a,b", "--label", "k8s.io/x=y=z", `--root=/a,"b"`, "--root=/c")
	expect(t, got, err, func(c *Config) {
		w := &c.Worker
		w.Name, w.Host, w.Health, w.Memory, w.AllowCommands = "a", "h", ":2", 2<<30, true
		w.Labels, w.Roots = map[string]string{"Zone": "a,b", "k8s.io/x": "y=z"}, []string{`/a,"b"`, "/c"}
	})
}

func TestNamesKeepTheirSpelling(t *testing.T) {
	isolate(t)
	change := func(c *Config) {
		c.Worker.Labels = map[string]string{"GPU": "A100", "k8s.io/rack": "01"}
		c.Worker.Roots = []string{"/a", "/b"}
		c.Scheduler.Pools = map[string]Pool{"Team.ETL": {Weight: 2, MinShare: 4}, "adhoc": {Weight: 1}}
	}
	const pools = "{Team.ETL: {weight: 2, min_share: 4}, adhoc: }"
	got, err := load(t, AddWorkerFlags, "worker: {labels: {GPU: A100, k8s.io/rack: 01}, roots: [/a, /b]}\nscheduler.pools: "+pools)
	expect(t, got, err, change)

	t.Setenv("SLUICE_WORKER_LABELS", "GPU=A100, k8s.io/rack=01")
	t.Setenv("SLUICE_WORKER_ROOTS", "/a,/b")
	t.Setenv("SLUICE_SCHEDULER_POOLS", pools)
	got, err = load(t, AddWorkerFlags, "worker: {labels: {other: x}}")
	expect(t, got, err, change)
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	isolate(t)
	got, err := load(t, AddWorkerFlags, "\ufeff---\r\nlog:\r\n  level: WARNING\r\nnats:\r\nretention:\r\n  jobs: &long 2 weeks\r\n  events: *long\r\n"+
		"scheduler:\r\n  speculation: Off\r\n  lease:\r\n  mode: FAIR\r\n---\r\n")
	expect(t, got, err, func(c *Config) {
		c.Log.Level, c.Retention.Jobs, c.Retention.Events = slog.LevelWarn, 336*time.Hour, 336*time.Hour
		c.Scheduler.Speculation, c.Scheduler.Mode = false, "fair"
	})
}

func TestWhichFileIsRead(t *testing.T) {
	home := isolate(t)
	write(t, "config.yaml", "worker: {name: working}")
	got, err := Load(nil)
	expect(t, got, err, func(c *Config) { c.DataDir = filepath.Join(home, ".local/state/sluice") })

	folder, err := os.UserConfigDir()
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(folder, "sluice/config.yaml"), "worker: {name: own}")
	t.Setenv("XDG_STATE_HOME", "/state")
	got, err = Load(nil)
	expect(t, got, err, func(c *Config) { c.Worker.Name, c.DataDir = "own", "/state/sluice" })

	t.Setenv("SLUICE_CONFIG", "config.yaml")
	got, err = Load(nil)
	expect(t, got, err, func(c *Config) { c.Worker.Name = "working" })

	t.Setenv("SLUICE_CONFIG", "missing.yaml")
	if _, err := Load(nil); err == nil || !strings.Contains(err.Error(), "missing.yaml") {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestBadSettings(t *testing.T) {
	for _, test := range []struct{ file, variable, flag, want string }{
		{file: "worker:\n  slot: 2", want: `c.yaml:2:3: unknown setting "worker.slot" (did you mean "slots"?)`},
		{file: "workers: {}", want: `did you mean "worker"?`},
		{file: "slots: 2", want: "did you mean worker.slots?"},
		{file: "log: {colour: x}", want: "the keys here are level, format"},
		{file: "worker: 2", want: "c.yaml:1:9: worker: it takes a map"},
		{file: "- a", want: "the file: it takes a map"},
		{file: "log: {}\nlog: {}", want: `"log" is repeated on line 2`},
		{file: "log: {level: info}\nlog.level: warn", want: "log.level is set twice"},
		{file: "log: {}\n---\nnats: {}", want: "a second document starts on line 2"},
		{file: "log:\n\tlevel: info", want: "c.yaml: line 2, column 1: YAML does not allow a tab here"},
		{file: "scheduler: {lease: 3}", want: `c.yaml:1:20: scheduler.lease: "3" is not a duration with a unit`},
		{file: "scheduler: {lease: 0}", want: "less than 100ms"},
		{file: "scheduler: {mode: lifo}", want: "not fifo or fair"},
		{file: "scheduler: {pools: {a: {wieght: 1}}}", want: `pool "a": wieght: unknown key`},
		{file: "scheduler: {pools: {a: {weight: 0}}}", want: "from 1 to"},
		{file: "nats: {prefix: A.b}", want: "lower-case"},
		{file: "nats: {listen: 4222}", want: "not an address with a port"},
		{file: "nats: {server: [a, b]}", want: "takes one value"},
		{file: "listener:\n  token: !abc", want: "put quotes"},
		{file: "worker: {roots: {a: b}}", want: "takes a list"},
		{file: "worker: {slots: x, drain: y}", want: "from 0 to 4096\nc.yaml:1:27: worker.drain"},
		{file: strings.Repeat("#", maxFile+1), want: "larger than the limit"},
		{variable: "SLUICE_WORKER_DISK=1,5GB", want: `SLUICE_WORKER_DISK: "1,5GB" is not a size`},
		{variable: "SLUICE_LOG_LEVEL=loud", want: "not debug, info, warn or error"},
		{variable: "SLUICE_SCHEDULER_SPECULATION=maybe", want: "not true or false"},
		{variable: "SLUICE_WORKER_LABELS=a=1,a=2", want: "given twice"},
		{flag: "--memory=512", want: `--memory: "512" is less than 1MB`},
		{flag: "--name=../x", want: `--name: "../x" is not`},
		{flag: "--label=gpu", want: `--label: the label "gpu" needs a key and one value`},
		{flag: "--root=", want: "--root: each item must be text that is not empty"},
	} {
		t.Run(test.want, func(t *testing.T) {
			isolate(t)
			if name, value, ok := strings.Cut(test.variable, "="); ok {
				t.Setenv(name, value)
			}
			_, err := load(t, AddWorkerFlags, test.file, strings.Fields(test.flag)...)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLogger(t *testing.T) {
	var out bytes.Buffer
	logger := Log{Level: slog.LevelWarn, Format: "json"}.Logger(&out)
	logger.Info("quiet")
	logger.Warn("loud")
	if got := out.String(); strings.Contains(got, "quiet") || !strings.Contains(got, `"msg":"loud"`) {
		t.Errorf("logged %q", got)
	}
	if _, isText := Default().Log.Logger(io.Discard).Handler().(*slog.TextHandler); !isText {
		t.Error("the default format is not text")
	}
}
