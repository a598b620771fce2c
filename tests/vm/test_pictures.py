"""The pictures of a trace together with a capture of the same run."""

import json
import re

from guest import GuestCase
from traffic import captured, scenario

BOTH = ("run.mlx5t", "run.pcap")


class PicturesTest(GuestCase):
    def test_a_wait_is_drawn_on_the_recorded_request_and_none_counts_twice(self):
        self.guest(captured(scenario("late_receive")))
        recorded = self.rows("run.mlx5t", "--records", "request")

        events = json.loads(self.mt("decode", *BOTH, "--format", "perfetto").stdout)["traceEvents"]
        slices = {event["id2"]["local"]: event["args"] for event in events if event["ph"] == "b"}
        delayed = [slices[event["id2"]["local"]] for event in events if event["name"] == "RNR"]
        self.assertEqual(len(slices), len(recorded))
        self.assertEqual({(args["opcode"], args["length"], "wr_id" in args) for args in delayed},
                         {("SEND", 333, True)})

        page = self.mt("report", *BOTH, "-o", "-").stdout
        self.assertIn(f"<dt>Requests<dd>{sum(row['opcode'] != 'RECV' for row in recorded)}<", page)
        self.assertEqual(re.findall(r'>SEND<td class="n">(\d+) B<.*class="delay">.*RNR', page),
                         ["333"])
