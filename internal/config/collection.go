package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// entry is a key of a YAML map and its value.
type entry struct {
	key, value *yaml.Node
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

// entries lists a map whose keys all differ. Null is an empty map.
func entries(n *yaml.Node) ([]entry, error) {
	if n = resolved(n); n.Kind != yaml.MappingNode && !isNull(n) {
		return nil, errors.New("it takes a map, written `key: value`")
	}
	var list []entry
	seen := map[string]bool{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := resolved(n.Content[i])
		if seen[key.Value] {
			return nil, fmt.Errorf("the key %.60q is repeated on line %d", key.Value, key.Line)
		}
		seen[key.Value] = true
		list = append(list, entry{key, resolved(n.Content[i+1])})
	}
	return list, nil
}

// items lists the texts of a list, or of a scalar with commas between them.
func items(n *yaml.Node) ([]string, error) {
	var texts []string
	if n.Kind == yaml.ScalarNode {
		for item := range strings.SplitSeq(n.Value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				texts = append(texts, item)
			}
		}
		return texts, nil
	}
	if n.Kind != yaml.SequenceNode {
		return nil, errors.New("it takes a list")
	}
	for _, item := range n.Content {
		spelled, err := text(item)
		if err != nil || spelled == "" {
			return nil, errors.New("each item must be text that is not empty")
		}
		texts = append(texts, spelled)
	}
	return texts, nil
}

func roots(n *yaml.Node) ([]string, error) {
	folders, err := items(n)
	for i := 0; err == nil && i < len(folders); i++ {
		folders[i], err = path(folders[i])
	}
	return folders, err
}

// labelEntries reads a map, or else items written KEY=VALUE.
func labelEntries(n *yaml.Node) ([]entry, error) {
	if n.Kind == yaml.MappingNode {
		return entries(n)
	}
	texts, err := items(n)
	list := make([]entry, len(texts))
	for i, item := range texts {
		key, value, _ := strings.Cut(item, "=")
		list[i] = entry{scalar(strings.TrimSpace(key)), scalar(strings.TrimSpace(value))}
	}
	return list, err
}

func labels(n *yaml.Node) (map[string]string, error) {
	list, err := labelEntries(n)
	if len(list) == 0 {
		return nil, err
	}
	byKey := map[string]string{}
	for _, e := range list {
		value, err := text(e.value)
		if err != nil || e.key.Value == "" || value == "" {
			return nil, fmt.Errorf("the label %.60q needs a key and one value, as in rack=r1 or {rack: r1}", e.key.Value)
		}
		if _, repeated := byKey[e.key.Value]; repeated {
			return nil, fmt.Errorf("the label %.60q is given twice", e.key.Value)
		}
		byKey[e.key.Value] = value
	}
	return byKey, nil
}

func pools(n *yaml.Node) (map[string]Pool, error) {
	if n.Kind == yaml.ScalarNode { // A variable holds the map as YAML on one line.
		var err error
		if n, err = parseYAML([]byte(n.Value)); err != nil {
			return nil, err
		}
	}
	list, err := entries(n)
	if len(list) == 0 {
		return nil, err
	}
	byName := map[string]Pool{}
	for _, e := range list {
		if byName[e.key.Value], err = pool(e.value); err != nil {
			return nil, fmt.Errorf("pool %.60q: %w", e.key.Value, err)
		}
	}
	return byName, nil
}

func pool(n *yaml.Node) (Pool, error) {
	const most = 1_000_000
	p := Pool{Weight: 1}
	list, err := entries(n)
	for _, e := range list {
		switch e.key.Value {
		case "weight":
			p.Weight, err = integer(1, most)(e.value)
		case "min_share":
			p.MinShare, err = integer(0, most)(e.value)
		default:
			err = errors.New("unknown key (a pool takes weight and min_share)")
		}
		if err != nil {
			return p, fmt.Errorf("%.60s: %w", e.key.Value, err)
		}
	}
	return p, err
}
