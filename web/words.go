package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/runs/analyze/trace"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/web/ui"
)

// clipText keeps the first most characters.
func clipText(text string, most int) string {
	for at := range text {
		if most--; most < 0 {
			return text[:at] + "…"
		}
	}
	return text
}

// dotted joins the parts that are not empty.
func dotted(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

func lowerWords(code string) string { return strings.ReplaceAll(code, "_", " ") }

// briefly is the start of a payload, on one line. A small JSON object or string loses its outer punctuation.
func briefly(text string) string {
	const most = 160
	if value := gjson.Parse(text); value.IsObject() && gjson.Valid(text) {
		var fields []string
		for name, field := range value.ForEach {
			fields = append(fields, name.Str+": "+cmp.Or(field.Str, field.Raw))
		}
		text = cmp.Or(strings.Join(fields, ", "), text)
	} else if value.Type == gjson.String && gjson.Valid(text) {
		text = value.Str
	}
	return clipText(strings.Join(strings.Fields(strings.ToValidUTF8(clipText(text, 4*most), "")), " "), most)
}

// versionName is a workflow version as people say it.
func versionName(workflow, version string) string { return strings.TrimSpace(workflow + " " + version) }

// runTitle is a task's workflow, or a child's agent, branch or records.
func runTitle(run view.Run) string { return cmp.Or(run.Label, run.Workflow) }

// subAgent is the word for a guarded run's child.
const subAgent = "sub-agent"

// childKind says what sort of child a run is.
func childKind(child *trace.Span) string {
	if child.IsSubAgent() {
		return subAgent
	}
	return child.Opened.Kind
}

// runCause is the reason of a run in a few words, or "".
func runCause(run view.Run) string {
	switch {
	case run.Status == kernel.Waiting && run.WaitsOn == kernel.OnPerson:
		return "Waiting on a person: " + lowerWords(run.Reason)
	case run.Status == kernel.Waiting:
		return "Waiting on " + waitPhrase(run.WaitsOn)
	case run.Reason == "" && run.Streak > 0 && !run.Status.Over():
		return ui.Plural(run.Streak, "step") + " without progress"
	}
	return ui.Words(run.Reason)
}

// waitPhrase completes "Waiting on".
func waitPhrase(on kernel.Wait) string {
	return cmp.Or(map[kernel.Wait]string{
		kernel.OnPerson: "a person", kernel.OnSwitch: "a kill switch", kernel.OnRetry: "a retry",
		kernel.OnBudget: "reserved budget", kernel.OnEffect: "another run's effect",
	}[on], string(on))
}
