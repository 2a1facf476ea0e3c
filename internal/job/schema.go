package job

import (
	"encoding/json"
	"maps"
)

// schema is the part of JSON Schema that describes a document.
type schema struct {
	Dialect     string   `json:"$schema,omitempty"`
	Ref         string   `json:"$ref,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        types    `json:"type,omitempty"`
	Const       bool     `json:"const,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Minimum     *int64   `json:"minimum,omitempty"`
	Maximum     *int64   `json:"maximum,omitempty"`
	AnyOf       []schema `json:"anyOf,omitempty"`

	Items    *schema `json:"items,omitempty"`
	MinItems int     `json:"minItems,omitempty"`
	MaxItems int     `json:"maxItems,omitempty"`

	Required   []string          `json:"required,omitempty"`
	Properties map[string]schema `json:"properties,omitempty"`
	// Others is a schema, or false.
	Others json.RawMessage `json:"additionalProperties,omitempty"`

	Defs map[string]schema `json:"$defs,omitempty"`
}

type types []string

// scalarSchema is text: a number or a boolean keeps its spelling where text is wanted.
var scalarSchema = schema{Ref: "#/$defs/text"}

func listOf(item schema) schema { return schema{Type: types{"array"}, Items: &item, MinItems: 1} }

func oneOrMore(item schema) schema { return schema{AnyOf: []schema{item, listOf(item)}} }

func mapOf(value schema) schema { return schema{Type: types{"object"}, Others: value.encode()} }

func orReference(s schema) schema { return schema{AnyOf: []schema{s, {Ref: "#/$defs/parameter"}}} }

func (s schema) encode() []byte {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		panic(err) // Every field of a schema encodes.
	}
	return text
}

func properties[T any](keys []key[T]) map[string]schema {
	described := make(map[string]schema, len(keys))
	for _, k := range keys {
		k.schema.Description = k.doc
		described[k.name] = k.schema
	}
	return described
}

func closedObject(required string, properties map[string]schema) schema {
	return schema{Type: types{"object"}, Required: []string{required}, Properties: properties, Others: []byte("false")}
}

// Schema returns the JSON Schema of a document, for editors. It knows keys and
// types; only Parse checks how steps and keys go together.
func Schema() []byte {
	root := closedObject("steps", properties(jobKeys))
	root.Dialect, root.Title = "https://json-schema.org/draft/2020-12/schema", "Sluice job"
	root.Defs = map[string]schema{
		"text":      {Type: types{"string", "number", "boolean"}},
		"parameter": {Type: types{"string"}, Pattern: wholeReference.String()},
	}
	common := map[string]schema{}
	for name, s := range properties(stepKeys) {
		root.Defs[name], common[name] = s, schema{Ref: "#/$defs/" + name}
	}
	var step schema
	for _, o := range operations {
		all := properties(o.keys)
		maps.Copy(all, common)
		step.AnyOf = append(step.AnyOf, closedObject(o.name, all))
	}
	root.Defs["step"] = step
	return append(root.encode(), '\n')
}
