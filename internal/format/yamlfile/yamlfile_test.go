package yamlfile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/dizgin/dizgin/internal/format/yamlfile"
)

type entry struct {
	URL  string   `yaml:"url" required:"true"`
	Tags []string `yaml:"tags"`
}

type settings struct {
	Name  string           `yaml:"name"`
	Mode  string           `yaml:"mode" enum:"review,stop"`
	Count int              `yaml:"count"`
	Cost  float64          `yaml:"cost"`
	Wait  time.Duration    `yaml:"wait"`
	Tools map[string]entry `yaml:"tools"`
	Value yamlfile.JSON    `yaml:"value"`
}

const sample = `name: 007
count: 180_000
wait: 1d12h
tools:
  files.read: &base
    url: a
    tags:
      - x
      - y
  other: {<<: *base, tags: z}
value: {z: [007, 1.50, no, 2027-01-02, null, true], a: İş}
`

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for _, text := range []string{sample, "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), utf16, sample + "---\n"} {
		got := settings{Cost: 2.5}
		file, err := yamlfile.Decode("f", []byte(text), &got)
		require.NoError(t, err)
		require.Equal(t, settings{
			Name: "007", Count: 180000, Cost: 2.5, Wait: 36 * time.Hour,
			Tools: map[string]entry{"files.read": {"a", []string{"x", "y"}}, "other": {"a", []string{"z"}}},
			Value: yamlfile.JSON(`{"z":["007",1.50,"no","2027-01-02",null,true],"a":"İş"}`),
		}, got)
		require.EqualError(t, file.Errorf("tools.files.read.tags[1]", "no"), "f:9: no")
		require.EqualError(t, file.Errorf("tools.other.absent", "no"), "f:10: no")
		require.True(t, file.Has("count"))
		require.False(t, file.Has("cost"))
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	bomb := "value:\n  a0: &a0 [x, x]\n"
	for i := 1; i < 25; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for text, want := range map[string]string{
		"namr: x\ncount: many":                 "f:1: the file has the unknown key \"namr\"; did you mean \"name\"?\nf:2: count must be a whole number",
		"mode: stopp":                          `did you mean "stop"`,
		"cost: 2,50":                           "cost must be a number, such as 2.50",
		"cost: .inf":                           "cost must be a number",
		"{cost: 2,50}":                         "a comma ends a value",
		"wait: 15":                             "a duration with its unit",
		"name: [a, b]":                         "in quotes",
		"tools:\n  a:":                         `tools.a needs "url"`,
		"name: a\nname: b":                     `f:2: "name" is already set on line 1`,
		"name: a\n---\nname: b":                "f:2: a second YAML document",
		"name: a\ntools:\n\ta: {url: b}":       "f:3: this line is indented with a tab",
		"tools:\n  a:\n    url: b\n   tags: c": "f:4: this is not valid YAML",
		"count: 1\nname: Note: this":           "f:2: this is not valid YAML",
		"count: 1\nname: \"open\ncost: 2":      "f:2: this is not valid YAML: a quote is opened",
		"name: !done":                          "f:1: YAML reads a leading !",
		"count: 1\nname: ! done":               "f:2: YAML reads a leading !",
		"count: 1\nname: I\xfe\xfdl":           "f:2: this is not UTF-8",
		"value: &a [*a]":                       "an alias refers to itself",
		bomb:                                   "with its aliases written out",
		strings.Repeat("[", 20000):             "nest more than 64 deep",
		strings.Repeat("#", 1<<20+1):           "the limit is 1048576",
	} {
		_, err := yamlfile.Decode("f", []byte(text), new(settings))
		require.ErrorContains(t, err, want)
	}
}
