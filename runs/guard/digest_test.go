package guard_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dizgin/dizgin/runs/guard"
)

// framed puts an output under the header that a coding agent gives it.
func framed(d dice, code int, output string) string {
	return fmt.Sprintf("Chunk ID: %s\nWall time: %.4f seconds\nProcess exited with code %d\nOriginal token count: %d\nOutput:\n%s",
		d.hex(6), d.Float64(), code, len(output)/4, output)
}

func TestAnIdenticalWriteIsARepeatWhateverItsReceipt(t *testing.T) {
	d := newDice()
	const mail = `{"to":"ops","text":"The nightly import has finished."}`
	receipts := func(tool, args, format string) turns {
		return func(i int) guard.Turn { return calling(tool, args, fmt.Sprintf(format, 5200+7*i)) }
	}
	requireStopsBy(t, 4, map[string]turns{
		"a new id":          func(int) guard.Turn { return calling("send_mail", mail, `{"mail":"`+d.base64(16)+`"}`) },
		"a name in words":   func(int) guard.Turn { return calling("createTicket", mail, "Filed as "+d.words(2)) },
		"a counter":         receipts("slack_post_message", mail, `{"ok":true,"number":%d}`),
		"a queue position":  receipts("send_sms", mail, `Queued at position %d`),
		"a balance":         receipts("pay", `{"to":7,"amount":5}`, `{"balance":%d}`),
		"Turkish":           receipts("mesaj_gonder", `{"metin":"Gece aktarımı tamamlandı bile."}`, `İleti %d yola çıktı`),
		"Chinese":           receipts("发消息", `{"内容":"夜间导入已经全部完成了"}`, `{"序号":%d}`),
		"no known verb":     receipts("mailer", mail, `{"accepted":%d}`),
		"German":            receipts("nachricht_senden", `{"an":"bob"}`, `{"nummer":%d}`),
		"a noun for a verb": receipts("refund", `{"order":5}`, `{"refund":%d}`),
		"a short text":      receipts("tweet", `{"text":"hi"}`, `posts.test/%d`),
		"a command":         receipts("bash", `{"command":"curl -X POST hooks.test/ping"}`, `{"event":%d}`),
		"a declared write": func(i int) guard.Turn {
			turn := calling("wire", `{"iban":"TR1","sum":5}`, fmt.Sprint("rest ", 900-5*i))
			turn.Writes = []string{"wire"}
			return turn
		},
	})
}

func TestIDsClocksAndCountersHideNoLoop(t *testing.T) {
	d := newDice()
	results := func(result func(i int) string) turns {
		return func(i int) guard.Turn { return calling("inspect", `{"what":"lock"}`, result(i)) }
	}
	counting := func(format string, by int) turns {
		return results(func(i int) string { return fmt.Sprintf(format, 7000+by*i) })
	}
	clock := func(layout string) turns {
		return results(func(i int) string {
			return "Still locked, " + time.Date(2027, 2, 28, 23, 58, 1, 0, time.UTC).Add(time.Duration(i)*61*time.Second).Format(layout)
		})
	}
	requireStopsBy(t, 5, map[string]turns{
		"a header": func(int) guard.Turn { return shell("ls nowhere", framed(d, 2, "ls: nowhere: No such file")) },
		"ids that are all digits or all letters": results(func(i int) string {
			return "locked, stamp " + []string{"3fa91c", "482910", "fadebc", "770314", "kqzwrt"}[i]
		}),
		"ids that are not all shuffled": results(func(i int) string {
			return "locked\ntx " + []string{"k3x9q2", "zzqw41", "7hjklm", "mnpqrs", "a1x1y1"}[i]
		}),
		"a footer in Chinese brackets": counting("已锁定【序号%d】", 7),
		"steps that are left":          counting("the file is locked\nremaining steps: %d", -2),
		"a ULID":                       results(func(int) string { return "locked 01J" + strings.ToUpper(d.hex(22)) + "Z" }),
		"a snowflake":                  results(func(int) string { return fmt.Sprint(`{"locked":true,"e":`, 1e18+d.Int64N(1e17), "}") }),
		"a counter with no label":      counting(`{"kilitli":true,"n":%d}`, 1),
		"a countdown in a footer":      counting("locked\n\nKalan hak: %d", -13),
		"a countdown in brackets":      counting("gesperrt [Guthaben %d]", -9),
		"a footer after JSON":          counting("{\"locked\":true}\nsolde %d", -40),
		"a figure in an error":         counting("Error: held by worker %d", 31),
		"a long note in tags": results(func(i int) string {
			return fmt.Sprintf("locked\n<details>\nSpent %d\n%s%d tokens used (%d%%)\n</details>", 17*i, strings.Repeat("tab a.go\n", 12), 4000*i, 2*i)
		}),
		"tokens":                  counting("locked; %d tokens so far", 212),
		"a clock without seconds": clock("15:04"),
		"a clock over midnight":   clock(time.RFC1123),
		"a clock in twelve hours": clock("Jan 2, 2006 3:04:05 PM"),
		"a clock in French":       clock("le 02/01/2006 à 15h04"),
		"a clock in Japanese":     clock("2006年1月2日 15時04分05秒"),
		"a remark on some results": results(func(i int) string {
			return "locked" + []string{"", "\n\nYou called inspect before.", "\n\n\nTools:\n\ninspect"}[i%3]
		}),
		"a result that grows":        results(func(i int) string { return strings.Repeat("the lock is held\nwill not force it\n", i+1) }),
		"figures that grow":          results(func(i int) string { return strings.Repeat("worker 3 holds lock 12\nsince batch 640 (of 900)\n", i+1) }),
		"a list that grows":          results(func(i int) string { return `{"log":[` + strings.Repeat(`{"event":"lock is held"},`, i+1) + `{}]}` }),
		"a log that grows by clocks": results(func(i int) string { return logOf(i+1, "09:14:%02d the lock is held\n") }),
	})
	requireStopsBy(t, 8, map[string]turns{
		"a command that grows": func(i int) guard.Turn {
			return shell("pwd"+strings.Repeat(" && pwd", i), strings.Repeat("/srv/application\n", i+1))
		},
		"an answer that grows":  func(i int) guard.Turn { return exchange(strings.Repeat("I will check the file now. ", i+1)) },
		"short lines that grow": func(i int) guard.Turn { return shell(strings.Repeat("wc -l a; ", i+1), strings.Repeat("41 a\n", i+1)) },
		"a listing that grows": func(i int) guard.Turn {
			return shell(strings.Repeat("ls -l out && ", i+1)+"true", strings.Repeat("total 8\n-rw------- 1 me me 640 a.txt\n", i+1))
		},
		"a pipeline that grows": func(i int) guard.Turn { return shell("cat log"+strings.Repeat(" | sort -u", i+1), "a\nb") },
		"a long command that grows": func(i int) guard.Turn {
			return shell("cd /srv/app/current; export MODE=fast LEVEL=3; ./setup --all --quiet; "+strings.Repeat("make -s lint; ", i+1), "")
		},
		"a list of tasks that grows": func(i int) guard.Turn {
			return calling("plan", `{"todo":[`+strings.Repeat(`"check the lock",`, i)+`"report"]}`, "ok")
		},
	})
}

func logOf(lines int, format string) string {
	var log strings.Builder
	for i := range lines {
		fmt.Fprintf(&log, format, 7*i+1)
	}
	return log.String()
}

func TestAFigureThatIsTheAnswerIsAChange(t *testing.T) {
	d := newDice()
	counting := func(format string, from, by int) turns {
		return func(i int) guard.Turn { return calling("report", `{"job":"j1"}`, fmt.Sprintf(format, from+by*i)) }
	}
	slots := func(tool, format, layout string) turns {
		return func(i int) guard.Turn {
			at := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC).Add(time.Duration(i) * 90 * time.Minute)
			return calling(tool, `{"room":"blue"}`, fmt.Sprintf(format, at.Format(layout)))
		}
	}
	requireNeverStops(t, 20, map[string]turns{
		"a bare number":                 counting("%d", 1, 1),
		"a percentage in brackets":      counting("Kopyalanıyor (%%%d)", 1, 1),
		"a queue that shortens":         counting(`{"durum":"sırada","önde":%d}`, 40, -1),
		"a queue in Chinese":            counting("排队中，前面还有%d个任务", 40, -2),
		"a record of fields":            counting("Zustand: läuft\nZeilen: %d\nZiel: Archiv", 0, 250),
		"two plain lines":               counting("Import en cours\n%d lignes lues", 0, 250),
		"a count that goes up":          counting(`{"state":"running","shard":%d}`, 0, 1),
		"a share of a total":            counting("Rolling out, %d of 40 pods", 0, 1),
		"a table":                       counting("NAME   READY\nweb    %d/40", 0, 1),
		"what was done, in a last line": counting("Syncing /srv/data -> s3://bucket\nUploaded %d objects", 1, 25),
		"a number in an output tag":     counting("<returncode>0</returncode>\n<output>\nlag %d\n</output>", 900, -20),
		"a count that goes up by one":   counting(`{"ok":true,"count":%d}`, 1, 1),
		"a time that remains":           counting("Remaining time: %d seconds", 900, -20),
		"a slot called time":            slots("propose", `{"time":%q,"doctor":"Li"}`, time.RFC3339),
		"a price":                       counting(`{"symbol":"ACME","last":%d.25,"currency":"USD"}`, 90, 3),
		"a test count":                  counting("collected 40 items\n\ntest_a.py (slow)\n\n===== %d failed in 0.31s =====", 30, -1),
		"a tool that is a write by default": func(i int) guard.Turn {
			turn := calling("export_job", `{"id":"j1"}`, fmt.Sprintf(`{"progress":%d}`, 5*i))
			turn.Writes = []string{"export_job"}
			return turn
		},
		"a time that is left":      counting("Export ETA: %d minutes", 60, -3),
		"the requests in a queue":  counting("%d requests are waiting", 60, -3),
		"a field beside a request": counting(`{"request_id":"r1","depth":%d}`, 60, -3),
		"an amount that is used":   counting("disk: %d GB", 60, 3),
		"a number under a header":  func(i int) guard.Turn { return shell("wc -l < out.csv", framed(d, 0, fmt.Sprint(100*i))) },
		"a sentence under a header": func(i int) guard.Turn {
			return shell("./durum", framed(d, 0, fmt.Sprintf("aktarım sürüyor\n%d satır", 100*i)))
		},
		"a log of losses": func(i int) guard.Turn { return shell("cat train.log", logOf(i+1, "loss (train) 0.%d\n")) },
		"a bar":           func(i int) guard.Turn { return shell("cat bar", strings.Repeat(".", i+1)) },
		"a grid": func(i int) guard.Turn {
			return calling("down", `{}`, strings.Repeat(". . .\n", i)+". @ .\n"+strings.Repeat(". . .\n", 20-i))
		},
		"moves in chess":      func(i int) guard.Turn { return calling("move", `{}`, fmt.Sprintf("%c%d%c4", 'a'+i%5, 1+i/5, 'b'+i%4)) },
		"steps in a debugger": func(int) guard.Turn { return calling("write_stdin", `{"chars":"n\n"}`, "-> "+d.words(3)) },
		"the next item":       func(i int) guard.Turn { return calling("take_next", `{}`, fmt.Sprintf(`{"id":%d,"kind":"resize"}`, i)) },
		"the next free slot":  slots("propose", `{"room":"blue","start":%q}`, time.RFC3339),
		"a slot in words":     slots("propose", "How about %s?", "Monday 2 January at 15:04"),
		"a slot in Turkish":   slots("randevu_ara", "İlk boş saat: %s", "02.01.2006 15:04"),
		"a slot beside a clock": func(i int) guard.Turn {
			return calling("randevu", `{}`, fmt.Sprintf(`{"saat":"2027-03-%02dT09:30:00Z","simdi":"2027-01-04T12:01:%02dZ"}`, i+1, i+1))
		},
		"pages by cursor": func(int) guard.Turn {
			return calling("list", fmt.Sprintf(`{"cursor":%q}`, d.hex(12)), fmt.Sprintf(`{"rows":[],"cursor":%q}`, d.hex(12)))
		},
		"replies to one prompt": func(int) guard.Turn { return calling("send_message", `{"to":"writer","text":"go on"}`, d.words(300)) },
	})
}
