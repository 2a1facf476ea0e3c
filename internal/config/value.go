package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/internal/units"
)

// reader checks and converts a value. Flags and variables arrive as YAML nodes
// too, so that a setting has one reader wherever it comes from.
type reader[V any] func(*yaml.Node) (V, error)

func scalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// text returns a scalar as it was spelled.
func text(n *yaml.Node) (string, error) {
	if n = resolved(n); n.Kind != yaml.ScalarNode {
		return "", errors.New("it takes one value, not a list or a map")
	}
	if n.Tag == "!" || n.Style&yaml.TaggedStyle != 0 {
		return "", errors.New("YAML reads a leading ! as a tag; put quotes around the value")
	}
	return n.Value, nil
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func fromText[V any](parse func(string) (V, error)) reader[V] {
	return func(n *yaml.Node) (value V, err error) {
		spelled, err := text(n)
		if err != nil {
			return value, err
		}
		return parse(spelled)
	}
}

// orZero lets one spelling stand for the zero value.
func orZero[V any](spelling string, parse func(string) (V, error)) func(string) (V, error) {
	return func(text string) (zero V, err error) {
		if text == spelling {
			return zero, nil
		}
		return parse(text)
	}
}

func choice(words ...string) reader[string] {
	return fromText(func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%.40q is not %s", text, strings.Join(words, " or "))
	})
}

func integer(least, most int) reader[int] {
	return fromText(func(text string) (int, error) {
		number, whole := units.Integer(text)
		if !whole || number < int64(least) || number > int64(most) {
			return 0, fmt.Errorf("%.40q is not a whole number from %d to %d", text, least, most)
		}
		return int(number), nil
	})
}

func duration(least time.Duration) reader[time.Duration] {
	return fromText(func(text string) (time.Duration, error) {
		length, err := units.Duration(text)
		if err == nil && length < least {
			err = fmt.Errorf("%.40q is less than %v", text, least)
		}
		return length, err
	})
}

// size refuses a tiny budget, which is most often a forgotten unit.
func size(text string) (int64, error) {
	bytes, err := units.Size(text)
	if err == nil && bytes < 1e6 {
		err = fmt.Errorf("%.40q is less than 1MB; give a unit, as in 512MiB", text)
	}
	return bytes, err
}

func boolean(text string) (bool, error) {
	value, ok := units.Boolean(text)
	if !ok {
		return false, fmt.Errorf("%.40q is not true or false", text)
	}
	return value, nil
}

func level(text string) (slog.Level, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(strings.Replace(strings.ToLower(text), "warning", "warn", 1))) != nil {
		return 0, fmt.Errorf("%.40q is not debug, info, warn or error", text)
	}
	return level, nil
}

func address(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("%.60q is not an address with a port, such as 127.0.0.1:8080", text)
	}
	return text, nil
}

// path expands a leading ~, which no shell does for a file or for --flag=~/x.
func path(text string) (string, error) {
	if text != "~" && !strings.HasPrefix(text, "~/") {
		return text, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, text[1:]), err
}

// Names and the prefix become parts of subjects, stream names and paths.
var (
	name   = matching(`^[A-Za-z0-9_-]{0,64}$`, "up to 64 letters, digits, _ and -")
	prefix = matching(`^[a-z0-9][a-z0-9-]{0,31}$`, "a lower-case letter or digit, then up to 31 of those or dashes")
)

func matching(pattern, description string) reader[string] {
	valid := regexp.MustCompile(pattern)
	return fromText(func(text string) (string, error) {
		if !valid.MatchString(text) {
			return "", fmt.Errorf("%.70q is not %s", text, description)
		}
		return text, nil
	})
}
