"""cuDNN's recurrent layers, cuSOLVER and cuFFT, which may fan out over streams of their own."""
import torch

lstm = torch.nn.LSTM(128, 128, 3, bidirectional=True).cuda()
for _ in range(3):
    out, _ = lstm(torch.randn(20, 16, 128, device="cuda"))
    out.sum().backward()
    matrix = torch.randn(512, 512, device="cuda")
    values = torch.linalg.eigh(matrix @ matrix.T)[0].sum() + torch.linalg.inv(matrix).sum()
    values = values + torch.fft.fft2(matrix).abs().sum()
print("finite:", values.isfinite().item())
