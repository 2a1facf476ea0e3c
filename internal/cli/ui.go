package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/listener/web"
)

// withUI serves the web UI during run, and afterwards until an interrupt.
func (s session) withUI(settings config.Listener, run func() error) error {
	ln, err := web.Listen(settings.Listen, settings.Token)
	if settings.Listen == "" && errors.Is(err, syscall.EADDRINUSE) {
		ln, err = web.Listen("127.0.0.1:0", settings.Token)
	}
	if err != nil {
		return fmt.Errorf("serve the UI: %w", err)
	}
	ctx, stop := context.WithCancel(s.cmd.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- web.Serve(ctx, s.Bus(), ln, web.Options{Token: settings.Token}) }()
	url := web.URL(ln, 0)
	fmt.Fprintf(s.stderr, "The UI is at %s\n", url)

	if err = run(); ctx.Err() == nil {
		if err != nil {
			fmt.Fprintln(s.stderr, err)
			if _, ok := errors.AsType[app.ExitError](err); !ok {
				err = app.ExitError{Status: app.ExitFailed, Err: err} // the interrupt to come is not what ended the job
			}
		}
		fmt.Fprintf(s.stderr, "The UI stays at %s until you press Ctrl-C.\n", url)
	}
	return errors.Join(err, <-served)
}
