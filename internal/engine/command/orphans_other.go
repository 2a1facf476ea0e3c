//go:build !linux

package command

import (
	"os"
	"syscall"
)

// Only Linux lets a process adopt its descendants. Elsewhere, one that leaves the
// command's process group is out of reach.

func ownProgram() (string, error)             { return os.Executable() }
func adoptOrphans()                           {}
func killOrphans()                            {}
func commandAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
