package cli

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

//go:embed starter
var starter embed.FS

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init [DIR]",
		Short:   "Write a first job, with sample data",
		Example: "  sluice init && sluice run job.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, enter := ".", ""
			if len(args) == 1 {
				dir, enter = args[0], "in that folder, "
			}
			files, err := fs.Sub(starter, "starter")
			if err != nil {
				return err
			}
			for _, name := range []string{"job.yaml", "orders.csv"} {
				if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
					return fmt.Errorf("%s already exists: name an empty folder", filepath.Join(dir, name))
				}
			}
			if err := os.CopyFS(dir, files); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Wrote job.yaml and orders.csv. Now, %srun:\n\n  sluice run job.yaml\n", enter)
			return nil
		},
	}
}
