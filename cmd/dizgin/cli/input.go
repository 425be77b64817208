package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/format/plaintext"
	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/internal/suggest"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/runs/workflow"
)

// mostFileBytes bounds what is read of a file. Whatever parses it has a lower limit of its own.
const mostFileBytes = 2 * runs.MaxInputBytes

// open opens a file, or stdin for "-", and gives the name by which errors should call it.
func (a *app) open(path string) (_ io.ReadCloser, name string, _ error) {
	if path == "-" {
		// Through a pipe, since Ctrl-C does not end a read of stdin itself.
		reader, writer := io.Pipe()
		context.AfterFunc(a.interrupted, func() { writer.CloseWithError(context.Canceled) })
		go func() {
			_, err := io.Copy(writer, a.stdin)
			writer.CloseWithError(err)
		}()
		return reader, "stdin", nil
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		neighbours, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*"))
		if near := suggest.Nearest(path, neighbours); near != "" {
			return nil, "", fmt.Errorf("There is no file %s. Did you mean %s?", path, near)
		}
		return nil, "", fmt.Errorf("There is no file %s. Check the path, and the folder that you are in.", path)
	}
	return file, path, err
}

func (a *app) readFile(path string) (text []byte, name string, _ error) {
	file, name, err := a.open(path)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if text, err = io.ReadAll(io.LimitReader(file, mostFileBytes+1)); len(text) > mostFileBytes {
		return nil, "", fmt.Errorf("%s is larger than %d MiB, and a run's input may have %d MiB. Split it.", name, mostFileBytes>>20, runs.MaxInputBytes>>20)
	}
	return text, name, err
}

// dataFile is the flags that name a file of input or tasks.
type dataFile struct{ path, encoding string }

func (f *dataFile) addFlags(cmd *cobra.Command, name, usage string) {
	cmd.Flags().StringVar(&f.path, name, "", usage)
	cmd.Flags().StringVar(&f.encoding, "encoding", "", "that file's `encoding` if it is not UTF-8, such as windows-1254")
}

func (a *app) readData(f dataFile) (text []byte, name string, err error) {
	if text, name, err = a.readFile(f.path); err == nil {
		text, err = plaintext.Convert(name, text, f.encoding)
	}
	return text, name, err
}

// loadWorkflow makes the checks that need no config.
func (a *app) loadWorkflow(path string) (*workflow.Workflow, error) {
	source, name, err := a.readFile(path)
	if err != nil {
		return nil, err
	}
	return workflow.Parse(name, source)
}

// readInput gives a run's input as JSON that fits the workflow's schema. With no path it is {}, if that will do.
func (a *app) readInput(w *workflow.Workflow, f dataFile) ([]byte, error) {
	if f.path == "" {
		if len(inputFanOuts(w)) > 0 {
			return nil, fmt.Errorf("The workflow %s needs records. Give a table with --input FILE, or --input - for stdin.", w.Name)
		}
		if err := w.Input.Check([]byte("{}")); err != nil {
			return nil, fmt.Errorf("The workflow %s needs an input (%w). Give it with --input FILE, or --input - for stdin.", w.Name, err)
		}
		return []byte("{}"), nil
	}
	text, name, err := a.readData(f)
	if err != nil {
		return nil, err
	}
	input, err := table.Read(name, text, w.Input.JSON(), w.Columns())
	if err != nil {
		return nil, err
	}
	if input, err = view.CompactJSON("input", input); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(input) > runs.MaxInputBytes {
		return nil, fmt.Errorf("%s: as JSON it has %d bytes, and a run's input may have %d MiB. Split it into several runs.", name, len(input), runs.MaxInputBytes>>20)
	}
	if err := w.Input.Check(input); err != nil {
		return nil, fmt.Errorf("%s: this does not fit the input schema of %s: %w", name, w.Name, err)
	}
	return input, nil
}

// inputFanOuts lists the fan-out steps whose records are known from the input alone.
func inputFanOuts(w *workflow.Workflow) (found []*workflow.Step) {
	for _, top := range w.Steps {
		for _, step := range append([]*workflow.Step{top}, top.Parallel...) {
			if step.FanOut == nil {
				continue
			}
			references := step.FanOut.Over.References()
			if len(references) > 0 && !slices.ContainsFunc(references, func(path []string) bool { return path[0] != "input" }) {
				found = append(found, step)
			}
		}
	}
	return found
}
