// A CUTLASS 3 GEMM for Hopper, with the host code that would run it.
#include <cmath>
#include <iostream>
#include <vector>

#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
namespace epilogues = cutlass::epilogue::collective;
namespace loops = cutlass::gemm::collective;

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Block = Shape<_64, _64, _64>;
using Cluster = Shape<_1, _1, _1>;

using Epilogue = epilogues::CollectiveBuilder<cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Block, Cluster,
                                              epilogues::EpilogueTileAuto, float, float, Half, Columns, 8, Half,
                                              Columns, 8, epilogues::EpilogueScheduleAuto>::CollectiveOp;
using Loop =
    loops::CollectiveBuilder<cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Half, Rows, 8, Half, Columns, 8,
                             float, Block, Cluster, loops::StageCount<2>, loops::KernelScheduleAuto>::CollectiveOp;
using Gemm = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, Loop, Epilogue>;

int main()
{
    cutlass::gemm::device::GemmUniversalAdapter<Gemm> gemm;
    std::cout << int(gemm.run()) << "\n";
}
