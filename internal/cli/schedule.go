package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/internal/ship"
)

const scheduleTime = "Mon 2006-01-02 15:04:05 MST"

func scheduleCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "schedule", Short: "Run jobs at the times of a cron pattern", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(scheduleAddCommand(), scheduleListCommand(), &cobra.Command{
		Use: "rm NAME", Short: "Remove a schedule; a run that has started goes on", Example: "  sluice schedule rm nightly", Args: app.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return connected(cmd, func(s session) error {
				if err := s.Bus().RemoveSchedule(cmd.Context(), args[0]); err != nil {
					return err
				}
				return ship.KeepScheduled(cmd.Context(), s.Bus())
			})
		},
	})
	return cmd
}

func scheduleAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME JOB --cron PATTERN",
		Short: "Add a schedule, or replace the one of that name",
		Long: `Add a schedule, or replace the one of that name.

The job and its files are stored as they are now. If it declares the parameter scheduled_at (UTC) or
scheduled_date (in the schedule's zone), each run gets its own. Of the runs missed
during downtime, only the latest is made up for.`,
		Example: "  sluice schedule add nightly load.yaml --cron '0 2 * * *' --tz Europe/Berlin",
		Args:    documentArgs("NAME", "JOB"),
	}
	var schedule bus.Schedule
	params := addParams(cmd)
	cmd.Flags().StringVar(&schedule.Cron, "cron", "", "minute, hour, day, month and weekday, as a `PATTERN`")
	cmd.Flags().StringVar(&schedule.Zone, "tz", "", "read the pattern in this time `ZONE` (default UTC)")
	cmd.Flags().BoolVar(&schedule.Overlap, "overlap", false, "start a run even while the previous one goes on, instead of skipping it")
	cobra.CheckErr(cmd.MarkFlagRequired("cron"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		schedule.Name = args[0]
		next, err := schedule.Times()
		if err != nil {
			return app.Usage(err)
		}
		first := next(time.Now())
		doc, err := readDocument(cmd, args[1], *params)
		if err == nil {
			err = doc.parse(job.WithScheduledTime(doc.Document, doc.Params, first))
		}
		if err != nil {
			return app.Usage(err)
		}
		return connected(cmd, func(s session) error {
			if err := s.putSchedule(schedule, doc); err != nil {
				return err
			}
			fmt.Fprintf(s.stderr, "Schedule %s first runs on %s.\n", schedule.Name, first.Format(scheduleTime))
			return nil
		})
	}
	return cmd
}

func (s session) putSchedule(schedule bus.Schedule, doc document) error {
	ctx := s.cmd.Context()
	files, err := ship.Send(ctx, s.Bus(), doc.parsed)
	if err != nil {
		return err
	}
	schedule.Submission = bus.Submission{Document: doc.Document, Params: doc.Params, Files: files}
	if err := s.Bus().PutSchedule(ctx, schedule); err != nil {
		return err
	}
	return ship.KeepScheduled(ctx, s.Bus())
}

type listedSchedule struct {
	Name    string    `json:"name"`
	Cron    string    `json:"cron"`
	Zone    string    `json:"tz"`
	Overlap bool      `json:"overlap"`
	Job     string    `json:"job"`
	Next    time.Time `json:"next"`
}

func scheduleListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Short: "List the schedules", Example: "  sluice schedule ls --format json", Args: cobra.NoArgs}
	format := addFormat(cmd, "table", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return connected(cmd, func(s session) error {
			schedules, err := s.Bus().Schedules(cmd.Context())
			if err != nil {
				return err
			}
			listed, table := []listedSchedule{}, render.NewTable("NAME", "CRON", "ZONE", "JOB", "NEXT RUN")
			for _, schedule := range schedules {
				next, err := schedule.Times()
				if err != nil {
					return err
				}
				l := listedSchedule{schedule.Name, schedule.Cron, cmp.Or(schedule.Zone, "UTC"), schedule.Overlap, job.Name(schedule.Submission.Document), next(time.Now())}
				listed = append(listed, l)
				table.Add(l.Name, l.Cron, l.Zone, l.Job, l.Next.Format(scheduleTime))
			}
			if format.name == "json" {
				return printJSON(s.stdout, listed)
			}
			return table.Write(s.stdout)
		})
	}
	return cmd
}
