package job

import (
	"maps"
	"time"
)

// WithScheduledTime adds to params those of scheduled_at and scheduled_date that the
// document declares. The first is in UTC, and the second in the zone of at.
func WithScheduledTime(doc []byte, params map[string]string, at time.Time) map[string]string {
	all := map[string]string{}
	maps.Copy(all, params)
	root := load(doc, &report{})
	if root == nil || root.get("params") == nil {
		return all
	}
	for name, value := range map[string]string{"scheduled_at": at.UTC().Format(time.DateTime), "scheduled_date": at.Format(time.DateOnly)} {
		if root.get("params").get(name) != nil {
			all[name] = value
		}
	}
	return all
}
