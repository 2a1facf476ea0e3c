// Package version names this release.
package version

// Number is a semantic version. A release build sets it with -ldflags -X.
var Number = "0.1.0-dev"
