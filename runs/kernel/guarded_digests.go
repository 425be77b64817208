package kernel

import (
	"slices"
	"strings"
)

// For a tenant that keeps only digests, the results of a program's calls are never stored. A write's arguments are stored
// while a person may have to see them: until the call is refused, or its outcome is known.

// UnstoredResult is stored in place of such a tenant's result, for a program that asks about the write again.
const UnstoredResult = `{"status":"succeeded","note":"This call was made. Its result was not stored."}`

const hiddenKeyPrefix = "digest."

// HiddenKey stands for a business key that must not be stored.
func HiddenKey(key string) string {
	if key == "" {
		return ""
	}
	return hiddenKeyPrefix + string(Digest([]byte(key)))
}

// KeyDigest is the same for a business key and its HiddenKey, so a key still holds after its tenant's setting changes.
func KeyDigest(key string) Ref {
	digest := Digest([]byte(key))
	if hidden, ok := strings.CutPrefix(key, hiddenKeyPrefix); ok && len(hidden) == len(digest) {
		return Ref(hidden)
	}
	return digest
}

// KeepsDigests reports whether the task stores digests in place of its payloads.
func (t *Task) KeepsDigests() bool { return t.Session != nil && t.Session.Digests }

// neededArgs lists the arguments that a task which keeps digests must still store. The program brings the others with each request.
func (t *Task) neededArgs() (needed []Ref) {
	if !t.KeepsDigests() {
		return nil
	}
	for _, op := range t.Root.Ops {
		if op.ProgramCall != nil && (op.Phase == Held || op.Intent != nil || op.Edited || op.isGated()) {
			needed = append(needed, op.Args)
		}
	}
	// A held answer is sealed with its request, which is not stored.
	for _, a := range t.Session.Held {
		needed = append(needed, a.Wire)
	}
	return needed
}

// eraseArgs lists for erasure the arguments that were needed before the decision, or came with it, and are not needed now.
func (d *decider) eraseArgs(before []Ref) {
	if !d.task.KeepsDigests() {
		return
	}
	if traffic := d.in.Traffic; traffic != nil && traffic.Tool != nil {
		before = append(before, traffic.Tool.Args)
	}
	if verdict := d.in.Verdict; verdict != nil && verdict.Kind == ApprovalItem && verdict.Value != "" {
		before = append(before, verdict.Value)
	}
	needed := d.task.neededArgs()
	d.Keep = append(d.Keep, needed...)
	d.Erase = slices.DeleteFunc(append(before, d.Erase...), func(args Ref) bool {
		if slices.Contains(needed, args) || d.task.servesResult(args) {
			return true
		}
		// A person may have given a result that is the same text.
		_, isResult := d.findSettled(func(s Settled) bool { return s.Result == args })
		return isResult
	})
}
