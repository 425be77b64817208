package textcall

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

func TestOnlyArgumentsThatCodeSpellsOutAreRead(t *testing.T) {
	for tool, cases := range map[string]map[string]string{
		"exec": {
			`text(await tools.run({cmd: "ls -l", n: -2.5, more: [true, null, {'a': 1},],}))`: `{"cmd":"ls -l","n":-2.5,"more":[true,null,{"a":1}]}`,
			"tools.run({cmd: 'say \\'hi\\'\\n'}); run({cmd: `a\nb`}) // run(x)":              `{"cmd":"say 'hi'\n"} {"cmd":"a\nb"}`,
			`tools.run({cmd: "run"})`:                   `{"cmd":"run"}`,
			`tools.run({cmd: "git " + "push"})`:         "",
			"tools.run({cmd: `git ${what}`})":           "",
			`tools.run({cmd: "git \x70ush"})`:           "",
			`tools.run({cmd: "ls", ...more})`:           "",
			`tools.run({[name]: "ls"})`:                 "",
			`tools.run({n: 5 - 3})`:                     "",
			`tools.run({cmd: "ls"}); go(tools.run)`:     "",
			`tools.run({cmd: "ls"}); tools["run"](x)`:   "",
			`tools.run({cmd: "ls"}); tools[name](x)`:    "",
			"tools.run({cmd: 'ls'}); `${tools.run(x)}`": "",
			`tools.run({cmd: "ls"`:                      "",
			`tools.run({a:` + strings.Repeat("[", 99):   "",
		},
		python: {
			"print(run(\n  cmd='''a\nb''',\n  env={'A': None},\n))": `{"cmd":"a\nb","env":{"A":null}}`,
			`run()`:                      `{}`,
			`run("ls")`:                  "",
			`run(cmd="git " "push")`:     "",
			`run(cmd=f"git {what}")`:     "",
			`run(env={name: 1})`:         "",
			`run(cmd="ls", **more)`:      "",
			`run(cmd="x".replace(a, b))`: "",
		},
	} {
		for code, want := range cases {
			got := LiteralArgs(chat.ToolCall{Name: tool, Args: code}, func(name string) bool { return name == "run" })
			require.Equal(t, want, strings.Join(got, " "), code)
		}
	}
}
