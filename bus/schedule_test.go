package bus

import (
	"strings"
	"testing"
	"time"
)

func TestFiringStandsForTheLatestScheduledTime(t *testing.T) {
	now := time.Date(2026, 3, 4, 10, 30, 0, 5e6, time.UTC) // a Wednesday
	for _, c := range []struct{ cron, zone, want string }{
		{"30 10 * * *", "", "2026-03-04 10:30:00"},
		{"0 2 * * *", "Europe/Berlin", "2026-03-04 01:00:00"},
		{" */7  * * * * ", "", "2026-03-04 10:28:00"},
		{"0 0 * * 7", "", "2026-03-01 00:00:00"},
		{"0 0 * * 5-7", "", "2026-03-01 00:00:00"},
		{"0 9 * * MON-TUE", "", "2026-03-03 09:00:00"},
		{"@monthly", "", "2026-03-01 00:00:00"},
		{"0 0 29 2 *", "", "2024-02-29 00:00:00"},
	} {
		next, err := Schedule{Name: "s", Cron: c.cron, Zone: c.zone}.Times()
		if err != nil {
			t.Fatal(err)
		}
		if got := latest(next, now).UTC().Format(time.DateTime); got != c.want {
			t.Errorf("%q gave %s, want %s", c.cron, got, c.want)
		}
	}
}

func TestBadScheduleNamesItsFault(t *testing.T) {
	for says, s := range map[string]Schedule{
		"cannot name":     {Name: "a.b", Cron: "* * * * *"},
		"five fields":     {Name: "s", Cron: "* * *"},
		"needs five":      {Name: "s", Cron: "@every 1h"},
		"above maximum":   {Name: "s", Cron: "0 25 * * *"},
		"no day":          {Name: "s", Cron: "0 0 30 2 *"},
		"not a time zone": {Name: "s", Cron: "* * * * *", Zone: "Berlin"},
	} {
		if _, err := s.Times(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%+v gave %v, want %q", s, err, says)
		}
	}
}
