package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v4"
)

// Load gathers the settings, given flags that have been parsed, or nil. The file
// is the one that --config or SLUICE_CONFIG names, or else sluice/config.yaml in
// the user's config folder. The error lists every bad setting and where it was set.
func Load(flags *pflag.FlagSet) (Config, error) {
	if flags == nil {
		flags = &pflag.FlagSet{}
	}
	named, _ := flags.GetString("config") // Without that flag, it names nothing.
	f, err := readFile(cmp.Or(named, os.Getenv(fileVariable)))
	given := givenFlags(flags)
	layers, layerErr := layer(given, f)
	errs := []error{err, layerErr}

	c := Default()
	defaultDir := c.DataDir
	for _, s := range settings {
		value := asNode(layers.Get(s.key))
		if value == nil {
			continue
		}
		if err := s.set(&c, value); err != nil {
			origin := s.variable()
			if flag := given[s.key]; flag != nil {
				origin = "--" + flag.Name
			} else if value == f.values[s.key] {
				origin = f.place(value) + ": " + s.key
			}
			errs = append(errs, fmt.Errorf("%s: %w", origin, err))
		}
	}
	if c.DataDir = cmp.Or(c.DataDir, defaultDir); c.DataDir == "" {
		errs = append(errs, errors.New("there is no home folder to keep state in: give --data-dir"))
	}
	if err := errors.Join(errs...); err != nil {
		return Config{}, err
	}
	return c, nil
}

// layer stacks flags, variables and the file. Variables are bound one by one:
// viper's automatic lookup would let SLUICE_WORKER, which commands see, hide the
// whole worker section.
func layer(given map[string]*pflag.Flag, f *file) (*viper.Viper, error) {
	layers := viper.NewWithOptions(viper.KeyDelimiter("/"))
	fromFile := map[string]any{}
	var errs []error
	for _, s := range settings {
		errs = append(errs, layers.BindEnv(s.key, s.variable()))
		if flag := given[s.key]; flag != nil {
			errs = append(errs, layers.BindPFlag(s.key, flag))
		}
		if value := f.values[s.key]; value != nil {
			fromFile[s.key] = value
		}
	}
	return layers, errors.Join(append(errs, layers.MergeConfigMap(fromFile))...)
}

// asNode converts what viper found. It returns nil for a setting that nothing set.
func asNode(found any) *yaml.Node {
	switch found := found.(type) {
	case nil:
		return nil
	case *yaml.Node:
		return found
	case []string:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range found {
			list.Content = append(list.Content, scalar(item))
		}
		if len(found) == 0 { // viper drops a lone empty item, as from --root "$UNSET".
			list.Content = append(list.Content, scalar(""))
		}
		return list
	default:
		return scalar(fmt.Sprint(found))
	}
}
