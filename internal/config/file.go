package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/internal/job"
)

const maxFile = 1 << 20

// file is a configuration file. Its values stay YAML nodes, which viper passes on
// untouched: they keep their places, spelling, and the case and dots of their keys.
type file struct {
	path   string
	values map[string]*yaml.Node
}

// readFile reads the named file or, given no name, the user's own if it exists.
func readFile(name string) (*file, error) {
	f := &file{values: map[string]*yaml.Node{}}
	var err error
	if f.path, err = path(name); err != nil {
		return f, err
	}
	if name == "" {
		folder, err := os.UserConfigDir()
		if err != nil {
			return f, nil //nolint:nilerr // A user without a config folder has no file in it.
		}
		f.path = filepath.Join(folder, "sluice", "config.yaml")
	}
	content, err := readBounded(f.path)
	if name == "" && errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err != nil {
		return f, fmt.Errorf("reading the configuration: %w", err)
	}
	root, err := parseYAML(content)
	if err != nil {
		return f, fmt.Errorf("%s: %w", f.path, err)
	}
	return f, f.collect("", root)
}

func readBounded(name string) ([]byte, error) {
	opened, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(opened, maxFile+1))
	if len(content) > maxFile {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", name, maxFile>>20)
	}
	return content, errors.Join(err, opened.Close())
}

// parseYAML returns the one document of content, which is null if there is none.
func parseYAML(content []byte) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, job.ExplainYAML(content, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case !isNull(root):
			return nil, fmt.Errorf("a second document starts on line %d", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

func (f *file) place(n *yaml.Node) string { return fmt.Sprintf("%s:%d:%d", f.path, n.Line, n.Column) }

// collect gathers the settings of a section, or of the whole file if section is "".
func (f *file) collect(section string, n *yaml.Node) error {
	list, err := entries(n)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", f.place(n), cmp.Or(strings.TrimSuffix(section, "."), "the file"), err)
	}
	var errs []error
	for _, e := range list {
		key := section + e.key.Value
		switch _, known := settingNamed(key); {
		case f.values[key] != nil:
			errs = append(errs, fmt.Errorf("%s: %s is set twice", f.place(e.key), key))
		case known && isNull(e.value):
		case known:
			f.values[key] = e.value
		case slices.ContainsFunc(settings, func(s setting) bool { return strings.HasPrefix(s.key, key+".") }):
			errs = append(errs, f.collect(key+".", e.value))
		default:
			errs = append(errs, fmt.Errorf("%s: unknown setting %.60q (%s)", f.place(e.key), key, suggest(section, e.key.Value)))
		}
	}
	return errors.Join(errs...)
}

// suggest looks for the key in other sections, and else for a like one in its own.
func suggest(section, key string) string {
	var siblings, elsewhere []string
	for _, s := range settings {
		if strings.HasSuffix("."+s.key, "."+key) {
			elsewhere = append(elsewhere, s.key)
		}
		if rest, inside := strings.CutPrefix(s.key, section); inside {
			sibling, _, _ := strings.Cut(rest, ".")
			siblings = append(siblings, sibling)
		}
	}
	if len(elsewhere) > 0 {
		return "did you mean " + strings.Join(elsewhere, " or ") + "?"
	}
	siblings = slices.Compact(siblings)
	return cmp.Or(job.Suggest(key, siblings), "the keys here are "+strings.Join(siblings, ", "))
}
