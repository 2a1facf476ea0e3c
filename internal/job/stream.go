package job

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/units"
)

// Moment is a time, or a duration before the job is planned. Both are zero
// unless it is set.
type Moment struct {
	At  time.Time
	Ago time.Duration
}

// Time is zero unless the moment is set.
func (m Moment) Time(now time.Time) time.Time {
	if m.Ago > 0 {
		return now.Add(-m.Ago)
	}
	return m.At
}

// Stream gives the name of the stream that the step reads, if it reads one.
func (r *Read) Stream() (name string, ok bool) {
	if len(r.Paths) != 1 || !isStream(r.Paths[0]) {
		return "", false
	}
	return r.Paths[0][len(streamScheme):], true
}

const streamScheme = "stream://"

func isStream(path string) bool { return strings.HasPrefix(strings.ToLower(path), streamScheme) }

var (
	momentKind  = kind[Moment]{scalarSchema, (*parser).moment}
	subjectKind = matching(`^(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)$`, "a subject such as orders.new or orders.>")
	cursorKind  = matching(`^[\w-]{1,100}$`, "a name of up to 100 letters, digits, _ and -")

	timeLayouts = []string{
		"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	}
)

// matching reads a text of one pattern, which may hold parameters.
func matching(pattern, want string) kind[string] {
	valid := regexp.MustCompile(pattern)
	return kind[string]{scalarSchema, func(p *parser, n *node) string {
		if !p.filled(n, want) {
			return ""
		}
		text, ok := p.substitute(n, true)
		if ok && !valid.MatchString(text) {
			p.failf(n.pos, "", "`%s` takes %s, not %.60q", p.key, want, text)
		}
		return text
	}}
}

func (p *parser) moment(n *node) Moment {
	if !p.filled(n, "a time") {
		return Moment{}
	}
	text, ok := p.substitute(n, true)
	if !ok {
		return Moment{}
	}
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil {
			return Moment{At: at}
		}
	}
	ago, err := units.Duration(text)
	if err != nil || ago <= 0 {
		p.failf(n.pos, "", "`%s` takes a time such as 2026-03-01 or 2026-03-01T12:00:00Z, or a duration such as 24h, not %.60q", p.key, text)
	}
	return Moment{Ago: ago}
}

// checkRemote refuses the keys that do not suit where a step reads from.
func (p *parser) checkRemote(d *draft, op *Read, refuse func(name, reason, hint string)) {
	if slices.ContainsFunc(op.Paths, func(path string) bool { return strings.Contains(path, "://") }) {
		refuse("hosts", "is only for local files", "")
	}
	stream, ok := op.Stream()
	if !ok {
		if slices.ContainsFunc(op.Paths, isStream) {
			refuse("read", "takes a stream only by itself", "read each in a step of its own, and add a `union`")
			return
		}
		for _, name := range []string{"subject", "since", "until", "cursor"} {
			refuse(name, "is only for stream://", "")
		}
		return
	}
	refuse("filename", "is not for a stream, which gives `subject` and `seq`", "")
	refuse("encoding", "is not for a stream, whose messages must be UTF-8", "")
	switch op.Format {
	case Parquet, Files:
		refuse("format", "must be text, json, jsonl, csv or tsv for a stream", "")
	case CSV, TSV:
		if len(op.Columns) == 0 && (op.Header == nil || !*op.Header) {
			refuse("format", "needs `columns` to name the values of each message", "add them all in order, or `header: true` if each message has one")
		}
	default:
	}
	if now := time.Now(); !op.Until.Time(now).IsZero() && !op.Since.Time(now).Before(op.Until.Time(now)) && (op.Since.Ago > 0) == (op.Until.Ago > 0) {
		refuse("until", "is not after `since`", "`until` is exclusive: for one day, give the next")
	}
	for _, earlier := range p.drafts[:d.index] {
		if other, ok := earlier.Op.(*Read); ok && op.Cursor != "" && other.Cursor == op.Cursor && slices.Equal(other.Paths, op.Paths) {
			refuse("cursor", "is already used for "+stream+" by step "+earlier.ID, "read that step with `from`")
		}
	}
}
