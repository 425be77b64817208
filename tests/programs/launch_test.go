//go:build unix

package programs_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/testenv"
)

// patience bounds a program's life. It is long because a program that starts for the first time on a busy machine is slow.
const patience = 3 * time.Minute

// ask gives a program a person's next message, and returns what the program shows that person.
type ask func(message string) string

// launcher is a way to hold a conversation with a program. The flags are those that python/harness.py reads.
type launcher interface {
	launch(t *testing.T, in shell, flags []string) ask
}

// shell is a terminal in which a user has pasted the variables from the Connect page.
type shell struct {
	variables, folder string
	env               []string
}

// command types a line, with more arguments at its end.
func (s shell) command(t *testing.T, line string, arguments ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", slices.Concat([]string{"-c", s.variables + line + ` "$@"`, "sh"}, arguments)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.folder, s.env, time.Second
	killChildrenToo(cmd)
	return cmd
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	require.NoError(t, err)
	return path
}

const installedCommands = "js/node_modules/.bin"

// terminal is a program that is started for each message, and resumes its session from the second on.
type terminal struct {
	// line is the client's command, which starts the file called name.
	line, name   string
	args, resume []string
}

func (p terminal) launch(t *testing.T, in shell, _ []string) ask {
	testenv.Program(t, "Node.js", "node")
	testenv.Program(t, "the coding agents' package (make programs)", absolute(t, installedCommands+"/"+p.name))
	arguments := p.args
	return func(message string) string {
		shown, err := in.command(t, p.line, slices.Concat(arguments, []string{message})...).CombinedOutput()
		t.Logf("%s showed:\n%s", p.name, shown)
		if exit := new(exec.ExitError); err != nil {
			require.ErrorAs(t, err, &exit)
			require.True(t, exit.Exited(), "%s did not end by itself", p.name)
		}
		arguments = slices.Concat(p.args, p.resume)
		return string(shown)
	}
}

// script is an agent that stays running, and talks as python/harness.py describes. Without python it is run by Node.js.
type script struct {
	python, file string
	args         []string
}

func (p script) interpreter(t *testing.T) []string {
	if p.python != "" {
		return []string{testenv.Program(t, "the Python agents' environment (make programs)", absolute(t, p.python))}
	}
	if _, err := os.Stat("js/node_modules/ai"); err != nil {
		testenv.Missing(t, "the AI SDK (make programs)")
	}
	return []string{testenv.Program(t, "Node.js", "node")}
}

func (p script) launch(t *testing.T, in shell, flags []string) ask {
	// Looking at the sources makes go test's cache notice when they change.
	require.FileExists(t, p.file)
	require.FileExists(t, "python/harness.py")
	arguments := slices.Concat(p.interpreter(t), []string{absolute(t, p.file)}, p.args, flags)
	cmd := in.command(t, "exec", arguments...)
	var log bytes.Buffer
	cmd.Stderr = &log
	messages, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test has killed it
		if t.Failed() {
			t.Logf("%s logged:\n%s", p.file, &log)
		}
	})
	answers := bufio.NewReader(output)
	return func(message string) (shown string) {
		_, err := fmt.Fprintln(messages, message)
		require.NoError(t, err)
		line, err := answers.ReadBytes('\n')
		require.NoError(t, err, "%s gave no answer", p.file)
		require.NoError(t, json.Unmarshal(line, &shown), "%s", line)
		t.Logf("%s showed: %s", p.file, shown)
		return shown
	}
}

// killChildrenToo is needed because the shell, and Codex's launcher, would leave the real program running.
func killChildrenToo(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
