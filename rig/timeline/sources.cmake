set(timeline_sources
    timeline/json_line.cpp timeline/event_log.cpp timeline/event_reader.cpp timeline/pairing.cpp
    timeline/one_clock.cpp timeline/timeline.cpp timeline/spread.cpp timeline/round_join.cpp
    timeline/throughput.cpp timeline/kernel_overlap.cpp timeline/focus.cpp timeline/run_report.cpp
    timeline/wording.cpp timeline/tables.cpp timeline/terminal.cpp timeline/trace_file.cpp
    timeline/markup.cpp timeline/chart.cpp timeline/plots.cpp timeline/result_markup.cpp
    timeline/page.cpp)
