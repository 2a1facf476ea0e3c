// Command listener follows a Sluice installation's events: into a log, a web UI,
// Prometheus or a webhook.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/metrics"
	"github.com/sluice/sluice/listener/web"
	"github.com/sluice/sluice/listener/webhook"
)

func main() {
	root := &cobra.Command{
		Use:   "listener",
		Short: "Follow the events of a Sluice installation",
		Long: `Follow the events of a Sluice installation.

Run as many listeners as you like: none can slow a job or another listener. One
with a --name resumes where it stopped, and a new one starts at the oldest event kept.`,
	}
	config.AddListenerFlags(root.PersistentFlags())
	root.AddCommand(logCommand(), webCommand(), metricsCommand(), webhookCommand())
	app.Main(root)
}

func logCommand() *cobra.Command {
	var out string
	var once bool
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Write each event as a line of JSON",
		Example: `  listener log | jq 'select(.type == "job_ended")'
  listener log --out events.jsonl
  listener log --once > so-far.jsonl`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&out, "out", "", "append to this `FILE`, going on where it ends (default: standard output)")
	cmd.Flags().BoolVar(&once, "once", false, "exit after the events stored so far")
	return withSettings(cmd, func(ctx context.Context, s session, _ []string) (err error) {
		log, options := listener.NewLog(render.Guard(cmd.OutOrStdout())), s.hubOptions()
		if out != "" && out != "-" {
			file, openErr := listener.OpenLog(out)
			if openErr != nil {
				return openErr
			}
			defer func() { err = errors.Join(err, file.Close()) }()
			log, options.After = file.Log, file.Last
		}
		return s.connected(ctx, !once, func(b *bus.Bus) error {
			hub := listener.New(b, options, log)
			if once {
				if _, err := b.LastEvent(ctx); err != nil { // a hub would wait for the stream
					return err
				}
				hub.Finish()
			}
			return hub.Run(ctx)
		})
	})
}

func webCommand() *cobra.Command {
	return withSettings(&cobra.Command{
		Use:   "web",
		Short: "Serve the web UI, by default on " + web.DefaultAddress,
		Example: `  listener web
  SLUICE_LISTENER_TOKEN=$(openssl rand -hex 16) listener web --listen 0.0.0.0:4040`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, s session, _ []string) error {
		ln, err := web.Listen(s.Listener.Listen, s.Listener.Token)
		if errors.Is(err, web.ErrNeedsToken) {
			return app.Usage(err)
		}
		if err != nil {
			return cannotListen(err)
		}
		s.Log.Info("serving the web UI", "url", web.URL(ln, 0), "needs_token", s.Listener.Token != "")
		return s.serving(ctx, ln, func(b *bus.Bus) error {
			return web.Serve(ctx, b, ln, web.Options{Token: s.Listener.Token, Hub: s.hubOptions()})
		})
	})
}

func metricsCommand() *cobra.Command {
	return withSettings(&cobra.Command{
		Use:     "metrics",
		Short:   "Serve Prometheus metrics, by default on " + metrics.DefaultAddress,
		Example: "  listener metrics --name metrics --listen 0.0.0.0:4041",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, s session, _ []string) error {
		ln, err := net.Listen("tcp", cmp.Or(s.Listener.Listen, metrics.DefaultAddress))
		if err != nil {
			return cannotListen(err)
		}
		s.Log.Info("serving metrics", "url", fmt.Sprintf("http://%s/metrics", ln.Addr()))
		return s.serving(ctx, ln, func(b *bus.Bus) error { return metrics.Serve(ctx, b, ln, s.hubOptions()) })
	})
}

func webhookCommand() *cobra.Command {
	return withSettings(&cobra.Command{
		Use:     "webhook URL",
		Short:   "Post each job that ends to a URL",
		Example: "  SLUICE_LISTENER_SECRET=... listener webhook --name alerts https://example.com/hooks/sluice",
		Args:    app.Args("URL"),
	}, func(ctx context.Context, s session, args []string) error {
		hook, err := webhook.New(webhook.Options{URL: args[0], Secret: s.Listener.Secret, Log: s.Log})
		if err != nil {
			return app.Usage(err)
		}
		if s.Listener.Name == "" {
			s.Log.Warn("without --name, each start posts every job whose events are still kept")
		}
		return s.connected(ctx, true, func(b *bus.Bus) error { return listener.New(b, s.hubOptions(), hook).Run(ctx) })
	})
}

func cannotListen(err error) error {
	return fmt.Errorf("%w (choose another address with --listen)", err)
}

// session is one run of a command.
type session struct {
	app.Env
	kind string
}

func withSettings(cmd *cobra.Command, run func(context.Context, session, []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		env, err := app.Load(cmd)
		if err != nil {
			return err
		}
		return run(cmd.Context(), session{Env: env, kind: cmd.Name()}, args)
	}
	return cmd
}

func (s session) hubOptions() listener.Options {
	return listener.Options{Name: s.Listener.Name, Buffer: s.Listener.Buffer, Overflow: listener.Overflow(s.Listener.Overflow)}
}

// connected lends a connection to use. A signal that ends the wait for NATS is a
// clean stop, as a later one is.
func (s session) connected(ctx context.Context, wait bool, use func(*bus.Bus) error) error {
	options := s.NATS("sluice listener " + s.kind)
	options.Wait = wait
	b, err := bus.Dial(ctx, options)
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case err != nil:
		return err
	}
	defer b.Close()
	return use(b)
}
