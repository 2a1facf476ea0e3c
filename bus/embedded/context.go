package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// cliContext is the part of a nats CLI context that the server fills in.
type cliContext struct {
	Description string `json:"description"`
	URL         string `json:"url"`
	User        string `json:"user"`
	Password    string `json:"password"`
}

// readPassword gives the password of an earlier run, which other processes may
// still hold. It is empty on the first run.
func readPassword(file string) (string, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	var context cliContext
	if err == nil {
		err = json.Unmarshal(data, &context)
	}
	if err != nil {
		return "", fmt.Errorf("read %s (delete it to get a new password): %w", file, err)
	}
	return context.Password, nil
}

// writeContext replaces the file in one step. Only its owner can read it.
func writeContext(file, url, password string) error {
	data, err := json.MarshalIndent(cliContext{Description: "Sluice's embedded server", URL: url, User: user, Password: password}, "", "  ")
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(file), ".context-")
	if err != nil {
		return err
	}
	_, err = temp.Write(append(data, '\n'))
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return os.Rename(temp.Name(), file)
}
