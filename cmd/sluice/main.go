// Command sluice runs, submits and inspects jobs.
package main

import (
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/cli"
)

func main() { app.Main(cli.Root()) }
