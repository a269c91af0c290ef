package agent

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

func TestEditsAtTheSameTimeAreAllKept(t *testing.T) {
	const count = 20
	file := filepath.Join(t.TempDir(), "settings.json")
	var editors sync.WaitGroup
	for i := range count {
		editors.Go(func() {
			if err := editSettings(file, addOnce(strconv.Itoa(i), "list")); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	text, _ := os.ReadFile(file)
	for i := range count {
		if !listHas(text, strconv.Itoa(i), "list") {
			t.Errorf("%d is missing from %s", i, text)
		}
	}
}
