package config

import (
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/job"
)

const (
	variablePrefix = "SLUICE_"
	fileVariable   = variablePrefix + "CONFIG"
	// testPrefix starts the variables of Sluice's own tests.
	testPrefix = variablePrefix + "TEST_"
)

// taskVariables are what Sluice tells a command, which may itself run sluice.
var taskVariables = strings.Fields("SLUICE_JOB SLUICE_STEP SLUICE_PARTITION SLUICE_ATTEMPT SLUICE_WORKER SLUICE_HOST SLUICE_WORKDIR")

// Stray is a variable that looks like a setting, and is none.
type Stray struct {
	Name, Hint string
}

// Strays lists those of the environment. Unlike an unknown key of the file, one
// is no error: Kubernetes, for one, sets SLUICE_PORT for a service named sluice.
func Strays() []Stray {
	var strays []Stray
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		if value != "" && strings.HasPrefix(name, variablePrefix) && !isKnown(name) {
			strays = append(strays, Stray{name, suggestVariable(name)})
		}
	}
	return strays
}

func isKnown(name string) bool {
	return name == fileVariable || strings.HasPrefix(name, testPrefix) || slices.Contains(taskVariables, name) ||
		slices.ContainsFunc(settings, func(s setting) bool { return s.variable() == name })
}

// suggestVariable looks for the name with a section before it, and else for a like one.
func suggestVariable(name string) string {
	known := []string{fileVariable}
	var inSections []string
	for _, s := range settings {
		if known = append(known, s.variable()); strings.HasSuffix(s.variable(), "_"+strings.TrimPrefix(name, variablePrefix)) {
			inSections = append(inSections, s.variable())
		}
	}
	if len(inSections) > 0 {
		return "did you mean " + strings.Join(inSections, " or ") + "?"
	}
	if like := job.Suggest(name, known); like != "" {
		return strings.ReplaceAll(like, `"`, "")
	}
	return "config.yaml lists the settings"
}
