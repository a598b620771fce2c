.PHONY: demo
demo: all
	@scripts/demo.sh $(BUILD)
