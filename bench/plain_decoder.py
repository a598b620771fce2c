"""The baseline for decode: the CQEs of a debug log as CSV, as a user would script it."""

import csv
import struct
import sys

CQE = struct.Struct(">2xH13xB4xHIBBHIIBBHIQIHBB")
NAMES = ("cqn qpn opcode wqe_id ml_path slid flags_rqpn hds_ip_ext l4_hdr_type_etc vlan_info "
         "srqn_uidx imm_inval_pkey app app_op app_info byte_cnt timestamp sop_drop_qpn wqe_counter "
         "signature op_own").split()


def main() -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(NAMES)
    with open(sys.argv[1], encoding="ascii") as log:
        for line in log:
            if "dump cqe for cqn" in line:
                fields = CQE.unpack(bytes.fromhex(next(log) + next(log) + next(log) + next(log)))
                writer.writerow((line.split()[-1][:-1], hex(fields[-4] & 0xffffff), fields[-1] >> 4,
                                 *fields))


if __name__ == "__main__":
    main()
