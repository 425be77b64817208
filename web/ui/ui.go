// Package ui owns the look of the pages: the shell around them, the components inside them and the
// way that figures are written. It knows nothing of storage or permissions; pages hand it plain values.
//
// Nothing here writes an inline script or style, so every page works under door.PagePolicy.
package ui

import "cmp"

// The addresses that the shell and its scripts rely on.
const (
	SignInPath  = "/signin" // takes ?next=PATH
	SignOutPath = "/signout"
)

// BackgroundHeader is set on the requests that scripts make, which nobody asked to see:
// a handler should not spend a flash message or take a claim on one.
const BackgroundHeader = "X-Dizgin-Background"

// Tone is the meaning of a colour. The zero value is neutral grey.
type Tone string

// The tones.
const (
	Neutral Tone = ""
	Accent  Tone = "accent" // ordinary amounts
	Info    Tone = "info"   // under way
	Good    Tone = "good"   // succeeded
	Warn    Tone = "warn"   // stopped by the guard, waste, close to a limit
	Bad     Tone = "bad"    // failed, killed, overdue
	Hold    Tone = "hold"   // waiting, above all on a person
	Teal    Tone = "teal"   // means nothing; tells chart series apart, and tools from models
)

// String is the value of a data-tone attribute.
func (t Tone) String() string { return cmp.Or(string(t), "neutral") }

// Link is a label and where it leads.
type Link struct{ Label, URL string }
