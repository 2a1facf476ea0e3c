// Command worker runs the tasks of jobs.
package main

import "github.com/sluice/sluice/worker"

func main() { worker.Main(nil) }
