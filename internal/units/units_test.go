package units

import (
	"testing"
	"time"
)

func check[V comparable](t *testing.T, parse func(string) (V, bool), good map[string]V, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, ok := parse(text); !ok || got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, ok, want)
		}
	}
	for _, text := range bad {
		if got, ok := parse(text); ok {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func succeeds[V any](parse func(string) (V, error)) func(string) (V, bool) {
	return func(text string) (V, bool) {
		value, err := parse(text)
		return value, err == nil
	}
}

func TestDuration(t *testing.T) {
	check(t, succeeds(Duration), map[string]time.Duration{
		"0": 0, "500ms": time.Second / 2, "1h30m": 90 * time.Minute, "1 h 30 min": 90 * time.Minute,
		"1.5 Hours": 90 * time.Minute, " 7d": 168 * time.Hour, "2w": 336 * time.Hour,
	}, "", "30", "1h30", "-1s", "1,5h", "1 month", "01:30", "s", "200000d", "100000d 100000d")
}

func TestSize(t *testing.T) {
	check(t, succeeds(Size), map[string]int64{"4096": 4096, "64MB": 64e6, "1.5 GiB": 3 << 29, "2g": 2e9, "1Ki": 1024},
		"", "1,5GB", "-1", "MB", "1 lot", "9EiB")
}

func TestInteger(t *testing.T) {
	check(t, Integer, map[string]int64{"010": 10, "-3": -3, "1_000": 1000, "2.5e6": 2_500_000, "20.0": 20},
		"", "1,000", "1.000", "1.5", "1.55e1", "0x10", "1e30", "Inf", "9223372036854775808")
}

func TestBoolean(t *testing.T) {
	check(t, Boolean, map[string]bool{"TRUE": true, "yes": true, "1": true, "Off": false, "false": false}, "", "y", "2")
}
