package config

import "github.com/spf13/pflag"

// settingAnnotation marks a flag with the key of its setting, so that programs
// can give one flag name, such as --listen, to different settings.
const settingAnnotation = "sluice-setting"

// AddCommonFlags adds the flags that every program takes.
func AddCommonFlags(flags *pflag.FlagSet) {
	flags.String("config", "", "read settings from this `FILE` (default: sluice/config.yaml in your config folder)")
	addText(flags, "data-dir", "data_dir", "keep state in this `DIR` (default: sluice in your state folder)")
	addText(flags, "server", "nats.server", "use the NATS server at this `URL`")
	addText(flags, "context", "nats.context", "connect with the nats CLI context of this `NAME` or file")
}

// AddSchedulerFlags adds the flags of the scheduler.
func AddSchedulerFlags(flags *pflag.FlagSet) {
	addText(flags, "listen", "nats.listen", "the embedded NATS server's `ADDRESS`")
	addText(flags, "nats-config", "nats.config", "configure the embedded NATS server from this `FILE`")
	addText(flags, "health", "scheduler.health", "serve health checks on this `ADDRESS`")
}

// AddWorkerFlags adds the flags of a worker.
func AddWorkerFlags(flags *pflag.FlagSet) {
	addText(flags, "slots", "worker.slots", "run `N` tasks at once (default: one per core)")
	addText(flags, "name", "worker.name", "the worker's `NAME`, under which it keeps its blocks")
	addText(flags, "host", "worker.host", "the `HOST` whose disk the worker shares (default: this machine's name)")
	flags.StringArray("label", nil, "a label that steps can ask for, as `KEY=VALUE`; repeatable")
	annotate(flags, "label", "worker.labels")
	flags.StringArray("root", nil, "let jobs touch files below this `DIR`; repeatable (default: the working directory)")
	annotate(flags, "root", "worker.roots")
	addText(flags, "memory", "worker.memory", "the `SIZE` of memory for all slots, such as 4GiB (default: automatic)")
	flags.Bool("allow-commands", false, "run the commands of jobs, with this process's rights")
	annotate(flags, "allow-commands", "worker.allow_commands")
	addText(flags, "health", "worker.health", "serve health checks on this `ADDRESS`")
}

// AddListenerFlags adds the flags of a listener.
func AddListenerFlags(flags *pflag.FlagSet) {
	addText(flags, "name", "listener.name", "resume where the listener of this `NAME` stopped")
	addText(flags, "buffer", "listener.buffer", "hold at most `N` events")
	addText(flags, "overflow", "listener.overflow", "what to do when the buffer is full: `wait|drop`")
	addText(flags, "listen", "listener.listen", "serve web or metrics on this `ADDRESS`")
}

// addText adds a flag whose text the setting's own reader checks, in Load.
func addText(flags *pflag.FlagSet, name, key, usage string) {
	s, _ := settingNamed(key)
	if s.fallback == "0" { // The usage says what is chosen instead.
		s.fallback = ""
	}
	flags.String(name, s.fallback, usage)
	annotate(flags, name, key)
}

func annotate(flags *pflag.FlagSet, name, key string) {
	flags.Lookup(name).Annotations = map[string][]string{settingAnnotation: {key}}
}

// givenFlags returns the flags that the command line set, by their settings' keys.
func givenFlags(flags *pflag.FlagSet) map[string]*pflag.Flag {
	given := map[string]*pflag.Flag{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if keys := flag.Annotations[settingAnnotation]; flag.Changed && len(keys) > 0 {
			given[keys[0]] = flag
		}
	})
	return given
}
