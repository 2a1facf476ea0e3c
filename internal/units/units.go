// Package units reads numbers, switches, durations and sizes as people type them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

var (
	durationTerm  = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) *([a-zµ]+) *`)
	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond,
		"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// Duration reads text such as "90s", "1h30m", "2 hours" or "7d". A number other
// than zero needs a unit, since tools disagree on what a bare one means.
func Duration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	var total time.Duration
	for {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || durationUnits[term[2]] == 0 {
			return 0, fmt.Errorf("%.40q is not a duration with a unit, such as 30s, 10m, 1h30m or 7d", text)
		}
		count, err := strconv.ParseFloat(term[1], 64)
		length := math.Round(count * float64(durationUnits[term[2]]))
		if err != nil || length+float64(total) >= math.MaxInt64 {
			return 0, fmt.Errorf("%.40q is too long a duration", text)
		}
		total += time.Duration(length)
		if rest = rest[len(term[0]):]; rest == "" {
			return total, nil
		}
	}
}

// Size reads a number of bytes such as "4096", "64MB" or "1.5 GiB". A comma is
// refused: it separates thousands for some and decimals for others.
func Size(text string) (int64, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%.40q is not a size, such as 64MB or 1.5GiB", text)
	}
	return int64(size), nil
}

var scientific = regexp.MustCompile(`^\d+(\.\d+)?[eE]\+?\d+$`)

// Integer reads a decimal number such as "1000", "1_000" or "1e3". It refuses
// "1,000" and "1.000", which are a thousand to some and one to others.
func Integer(text string) (number int64, ok bool) {
	digits := strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	if number, err := strconv.ParseInt(strings.TrimSuffix(digits, ".0"), 10, 64); err == nil {
		return number, true
	}
	approximate, err := strconv.ParseFloat(digits, 64)
	if err != nil || !scientific.MatchString(digits) || approximate != math.Trunc(approximate) || approximate > 1<<53 {
		return 0, false
	}
	return int64(approximate), true
}

// Boolean reads true, yes, on or 1 and their opposites, in any letter case.
func Boolean(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	default:
		return false, false
	}
}
