package job

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// The types of parameters.
const (
	varchar   = "VARCHAR"
	bigint    = "BIGINT"
	double    = "DOUBLE"
	boolean   = "BOOLEAN"
	date      = "DATE"
	timestamp = "TIMESTAMP"
)

const namePattern = `[A-Za-z_][A-Za-z0-9_]*`

var (
	variableName = regexp.MustCompile(`^` + namePattern + `$`)
	// reference matches $$, $name, ${name} and a malformed ${. Any other dollar is text.
	reference      = regexp.MustCompile(`\$(?:\$|` + namePattern + `|\{` + namePattern + `\}|\{)`)
	wholeReference = regexp.MustCompile(`^\$(?:` + namePattern + `|\{` + namePattern + `\})$`)

	typeExamples = map[string]string{
		bigint: "a whole number", double: "a number such as 1.5", boolean: "true or false",
		date: "a date such as 2026-01-31", timestamp: "a time in UTC such as 2026-01-31 08:00:00",
	}
)

// typeOf gives the type that a spelling implies.
func typeOf(text string) string {
	_, notInteger := strconv.ParseInt(text, 10, 64)
	switch {
	case isNumber(text) && notInteger == nil:
		return bigint
	case isNumber(text) && strings.ContainsAny(text, ".eE") && castable(text, double):
		return double
	case isBoolean(text):
		return boolean
	case castable(text, date):
		return date
	case castable(text, timestamp):
		return timestamp
	default:
		return varchar
	}
}

// castable reports whether SQL casts text to the type with nothing lost.
func castable(text, sqlType string) bool {
	switch sqlType {
	case bigint:
		_, err := strconv.ParseInt(text, 10, 64)
		return err == nil
	case double:
		_, err := strconv.ParseFloat(text, 64)
		return err == nil && strings.Trim(text, "+-.0123456789eE") == ""
	case boolean:
		return isBoolean(text)
	case date:
		return isTime(text, time.DateOnly)
	case timestamp:
		// A cast to TIMESTAMP has no use for an offset, so only UTC's are taken.
		text = strings.Replace(text, "T", " ", 1)
		inUTC := strings.TrimSuffix(strings.TrimSuffix(text, "Z"), "+00:00")
		return isTime(inUTC, time.DateTime) || isTime(text, "2006-01-02 15:04") || isTime(text, time.DateOnly)
	default:
		return true
	}
}

func isTime(text, layout string) bool {
	_, err := time.Parse(layout, text)
	return err == nil && !strings.Contains(text, ",")
}

// defaultType gives the type of a parameter with this default. Quotes make text,
// except of a date in JSON, which has no other way to write one.
func defaultType(n *node) string {
	implied := typeOf(n.text)
	if n.form == plain || n.form == jsonString && (implied == date || implied == timestamp) {
		return implied
	}
	return varchar
}

// readParams gives each declared parameter its value. One that has a problem is
// declared all the same, with no type, so that its uses are not reported too.
func (p *parser) readParams(declared *node, given map[string]string) {
	p.job.Params = map[string]Param{}
	if declared != nil && declared.form != null {
		p.key = "params"
		for _, entry := range p.distinctPairs(declared, "a map of names to defaults") {
			p.job.Params[entry.key.text] = p.param(entry, given)
		}
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		size += len(name) + len(given[name])
		if _, known := p.job.Params[name]; !known {
			p.failf(Pos{}, cmp.Or(p.suggestParam(name), "declare it under `params`"), "the job has no parameter %.60q", name)
		}
	}
	if size > MaxDocument {
		p.failf(Pos{}, "", "the given parameters are larger than the limit of %d MiB", MaxDocument>>20)
	}
}

func (p *parser) param(entry pair, given map[string]string) Param {
	name, fallback, at := entry.key.text, entry.value, entry.key.pos
	text, overridden := given[name]
	if !overridden {
		text = fallback.text
	}
	sqlType := defaultType(fallback)
	if fallback.form == null {
		sqlType = typeOf(text)
	}
	switch {
	case !p.checkVariable(entry.key):
	case fallback.form == list || fallback.form == mapping:
		p.failf(fallback.pos, "put quotes around text that starts with a bracket", "the parameter %q takes one value, not a list or a map", name)
	case fallback.form == null && !overridden:
		p.failf(at, fmt.Sprintf("give it with -p %s=VALUE", name), "the parameter %q is required", name)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		p.failf(at, "", "the value of the parameter %q is not UTF-8 text", name)
	case !castable(text, sqlType):
		if isSecret(name) {
			text = hidden
		}
		p.failf(at, "the default sets the type; one in quotes takes any text", "the parameter %q must be %s, not %.60q", name, typeExamples[sqlType], text)
	default:
		return Param{Type: sqlType, Text: text}
	}
	return Param{}
}

// checkVariable checks the name of something that commands see in their environment.
func (p *parser) checkVariable(name *node) bool {
	switch {
	case len(name.text) > maxName || !variableName.MatchString(name.text):
		// What follows = in a mistyped `NAME=value` may be a secret.
		shown, _, _ := strings.Cut(name.text, "=")
		p.failf(name.pos, "write `name: value`, with letters, digits and _ in the name", "%.60q is not a valid name in `%s`", shown, p.key)
	case strings.HasPrefix(name.text, "SLUICE_"):
		p.failf(name.pos, "", "names that start with SLUICE_ are reserved")
	default:
		return true
	}
	return false
}

func (p *parser) suggestParam(name string) string {
	return p.suggest(name, maps.Keys(p.job.Params))
}

func referredName(ref string) string { return strings.Trim(ref, "${}") }

// lookUp returns the parameter that a reference names, if it has a value.
func (p *parser) lookUp(ref string, at Pos) (Param, bool) {
	name := referredName(ref)
	param, known := p.job.Params[name]
	if !known {
		p.failf(at, cmp.Or(p.suggestParam(name), "declare it under `params`, or write $$ for a dollar"), "unknown parameter $%.60s", name)
	}
	if p.substituted <= maxExpansion {
		if p.substituted += len(param.Text); p.substituted > maxExpansion {
			p.failf(at, "", "parameters expand the document past the limit of %d MiB", maxExpansion>>20)
		}
	}
	return param, param.Type != "" && p.substituted <= maxExpansion
}

// substitute replaces the references in a scalar. A path with an empty piece
// would name another place, such as a parent folder, so there each must have text.
func (p *parser) substitute(n *node, inPath bool) (text string, ok bool) {
	if !strings.Contains(n.text, "$") {
		return n.text, true
	}
	ok = true
	text = reference.ReplaceAllStringFunc(n.text, func(ref string) string {
		if ref == "$$" {
			return "$"
		}
		if ref == "${" {
			p.failf(n.pos, "write ${name}, or $$ for a dollar", "${ is not followed by a name and }")
		} else if param, found := p.lookUp(ref, n.pos); found {
			if !inPath || strings.TrimSpace(param.Text) != "" {
				return param.Text
			}
			p.failf(n.pos, "", "the parameter %q is empty, and `%s` needs it", referredName(ref), p.key)
		}
		ok = false
		return ""
	})
	return text, ok
}

// argument substitutes in a scalar of `args`. A reference by itself keeps the
// type of its parameter.
func (p *parser) argument(n *node) *node {
	if !strings.Contains(n.text, "$") {
		return n
	}
	result := &node{form: quoted}
	result.text, _ = p.substitute(n, false)
	if !wholeReference.MatchString(n.text) {
		return result
	}
	switch p.job.Params[referredName(n.text)].Type {
	case bigint:
		number, _ := strconv.ParseInt(result.text, 10, 64) // Checked by castable.
		result.form, result.text = plain, strconv.FormatInt(number, 10)
	case double:
		number, _ := strconv.ParseFloat(result.text, 64) // Checked by castable.
		result.form, result.text = plain, strconv.FormatFloat(number, 'g', -1, 64)
	case boolean:
		result.form = plain
	}
	return result
}
